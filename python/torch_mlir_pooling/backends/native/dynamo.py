"""The `torch.compile` backend "mlir_pooling"."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from ... import torch_internals as internals
from ...errors import InputError
from .dataflow import quantized_values
from .eager_habits import contiguous_after_max_pool1d, relu_in_place
from .graph import replace_pooling_as_traced


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """Run pooling on the native kernels, forward and backward.

    The rest stays in PyTorch or, with the option `inductor` or a `mode`, goes to Inductor, which
    gets the other options too. The option `on_report` is called with the `Report` of each graph.
    """
    others = dict(options or {})
    on_report = others.pop("on_report", None) or (lambda report: None)
    # `torch.compile` refuses a mode together with options, so a mode alone must ask for Inductor.
    uses_inductor = others.pop("inductor", mode is not None)
    contiguous_after_max_pool1d(graph)
    if uses_inductor and not _inductor_would_misread(graph, example_inputs):
        from .inductor import compile_with_inductor

        return compile_with_inductor(graph, example_inputs, mode, others, on_report)
    if others and not uses_inductor:
        raise InputError(
            f"mlir_pooling has no option {next(iter(others))!r}: it takes inductor and on_report, "
            'and Inductor\'s own options beside "inductor": True'
        )

    def compile_aten(module: GraphModule, inputs: Sequence[Any]) -> Any:
        on_report(replace_pooling_as_traced(module))
        relu_in_place(module)
        return internals.make_boxed_func(module.forward)

    compiler = internals.aot_autograd(fw_compiler=compile_aten, keep_inference_input_mutations=True)
    with internals.without_autograd_cache():
        return compiler(graph, example_inputs)


def _inductor_would_misread(graph: GraphModule, inputs: Sequence[Any]) -> bool:
    """Its code ignores a lazy negation, and takes a quantized tensor for the float32 one traced."""
    is_negated = any(isinstance(value, torch.Tensor) and value.is_neg() for value in inputs)
    return is_negated or bool(quantized_values(graph.graph))
