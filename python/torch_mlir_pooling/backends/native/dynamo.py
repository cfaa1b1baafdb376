"""The `torch.compile` backend "mlir_pooling"."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch._aot_autograd.utils import make_boxed_func
from torch.fx import GraphModule

from ...errors import InputError
from ...model_import.fx_graphs import without_pooling
from ...report import Report
from .graph import replace_pooling_as_traced

_OPTIONS = ("inductor", "on_report")


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Any:
    """Run pooling on the native kernels, forward and backward.

    The rest stays in PyTorch or, with the option `inductor`, goes to Inductor. The option
    `on_report` is called with the `Report` of each graph as it is compiled.
    """
    if mode is not None:
        raise InputError(
            f"mode is {mode!r}, but mlir_pooling has no modes: "
            'pass options={"inductor": True} to hand the rest of the graph to Inductor'
        )
    options = options or {}
    for name in options:
        if name not in _OPTIONS:
            raise InputError(
                f"mlir_pooling has no option {name!r}: it takes {' and '.join(_OPTIONS)}"
            )
    on_report = options.get("on_report", lambda report: None)

    def compile_aten(module: GraphModule, inputs: Sequence[Any]) -> Any:
        on_report(replace_pooling_as_traced(module))
        return make_boxed_func(module.forward)

    # This cache is keyed on the graph before our rewrite, which plain Inductor shares.
    with torch._functorch.config.patch(enable_autograd_cache=False):
        if options.get("inductor"):
            return _with_inductor(graph, example_inputs, on_report)
        compiler = aot_autograd(fw_compiler=compile_aten, keep_inference_input_mutations=True)
        return compiler(graph, example_inputs)


def _with_inductor(
    graph: GraphModule, example_inputs: Sequence[Any], on_report: Callable[[Report], None]
) -> Any:
    from torch._inductor.compile_fx import compile_fx, compile_fx_inner
    from torch._inductor.decomposition import select_decomp_table

    from .custom_op import call_as_operator

    def compile_aten(module: GraphModule, *arguments: Any, **named: Any) -> Any:
        on_report(replace_pooling_as_traced(module, call_as_operator))
        return compile_fx_inner(module, *arguments, **named)

    on_cpu = all(value.is_cpu for value in example_inputs if isinstance(value, torch.Tensor))
    if not on_cpu:
        return compile_fx(graph, example_inputs)
    decompositions = without_pooling(select_decomp_table())
    return compile_fx(graph, example_inputs, compile_aten, decompositions=decompositions)
