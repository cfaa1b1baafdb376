"""Choosing the variant of a model that serves a call, and compiling one if none does."""

import contextlib
import copy
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.export import Dim, ExportedProgram, ShapesCollection

from ...backends.calling.checks import check_inputs
from ...backends.calling.writes import ForkSafeLock
from ...errors import InputError
from ...importers.pytorch.flat_program import FlatProgram
from ...importers.pytorch.symbolic_sizes import example_size
from ...importers.pytorch.tracing import trace
from .guards import excludes_unit_size
from .options import Options
from .trace_key import Sensitivity
from .variants import Variant, compile_variant

_REMEMBERED_VARIANTS = 16
# `torch.export` changes the model and PyTorch's globals while it runs, so calls must not overlap.
_tracing = ForkSafeLock()


class Variants:
    """A model, compiled for its examples and later for calls that the first trace does not serve.

    All the variants run with the one set of `weights`, so they share the model's state.
    """

    def __init__(
        self, model: Any, example_inputs: Sequence[Any], dynamic_shapes: Any, options: Options
    ) -> None:
        with options.stage("export", None):
            traced = trace(model, example_inputs, dynamic_shapes)
            flat = FlatProgram(traced.program)
        self.program = traced.program
        self.weights = _named_weights(flat)
        self.sensitivity = Sensitivity(
            strides=traced.asks_for_strides or flat.aliases.depends_on_strides,
            offsets=flat.aliases.reads_addresses,
            unit_sizes=traced.assumes_no_unit_sizes,
        )
        trace_key = self.sensitivity.trace_key(list(map(_example_of, flat.inputs)))
        self.first = compile_variant(self.program, flat, self.weights, options)
        # A module can be traced again for the sizes that these guards turn away.
        guards = self.first.signature.guards
        kept = guards if model is self.program else [g for g in guards if not excludes_unit_size(g)]
        self.signature = replace(self.first.signature, guards=kept)
        self._model, self._options = model, options
        self._training = _training_flags(model)
        self._compiled: tuple[tuple[Hashable, Variant], ...] = ((trace_key, self.first),)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Variants":
        """The copy has weights of its own, and shares the compiled code."""
        twin = copy.copy(self)
        twin.weights = copy.deepcopy(self.weights, memo)
        return twin

    def serving(self, trace_key: Hashable, inputs: Sequence[Any]) -> Variant:
        """A variant for flat inputs that `signature` accepts."""
        if variant := self._known(trace_key, inputs):
            return variant
        with _tracing:
            return self._known(trace_key, inputs) or self._compile(trace_key, inputs)

    def _known(self, trace_key: Hashable, inputs: Sequence[Any]) -> Variant | None:
        for served, variant in self._compiled:
            with contextlib.suppress(InputError):
                if served == trace_key:
                    check_inputs(variant.signature, inputs)
                    return variant
        return None

    def _compile(self, trace_key: Hashable, inputs: Sequence[Any]) -> Variant:
        program = self._trace_again(inputs)
        variant = compile_variant(program, FlatProgram(program), self.weights, self._options)
        first, *later = self._compiled
        self._compiled = (first, *later[-_REMEMBERED_VARIANTS:], (trace_key, variant))
        return variant

    def _trace_again(self, inputs: Sequence[Any]) -> ExportedProgram:
        examples = [value.detach() if torch.is_tensor(value) else value for value in inputs]
        shapes = ShapesCollection()  # type: ignore[no-untyped-call]
        for slot, example in zip(self.signature.inputs, examples, strict=True):
            # Addresses within a tensor that has gaps can be worked out only for static sizes.
            if None in slot.shape and not self.sensitivity.offsets:
                shapes[example] = [Dim.AUTO if size is None else Dim.STATIC for size in slot.shape]
        positional, named = self.program.call_spec.in_spec.unflatten(examples)
        model = self.program.module() if self._model is self.program else self._model
        with _in_modes(self._training):
            return trace(model, positional, shapes if len(shapes) else None, named).program


def _example_of(node: torch.fx.Node) -> Any:
    """A tensor without data that has the sizes and strides with which `node` was traced."""
    fake = node.meta.get("val")
    if not isinstance(fake, torch.Tensor):
        return fake
    sizes, strides = list(map(example_size, fake.shape)), list(map(example_size, fake.stride()))
    memory = torch.empty(0, device="meta")
    return memory.set_(
        memory.untyped_storage(), example_size(fake.storage_offset()), sizes, strides
    )


def _named_weights(flat: FlatProgram) -> dict[str, Any]:
    """The weights that have the same name in every trace. Literal tensors are only numbered."""
    return {
        name: value.detach() if getattr(value, "grad_fn", None) else value
        for name, value in flat.weights.items()
        if "lifted_tensor_" not in name
    }


def _training_flags(model: Any) -> list[tuple[torch.nn.Module, bool]]:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return [(module, module.training) for module in modules]


@contextlib.contextmanager
def _in_modes(flags: Sequence[tuple[torch.nn.Module, bool]]) -> Iterator[None]:
    """Give modules these training flags for a while, as their owner may have changed them."""
    present = [(module, module.training) for module, _ in flags]
    try:
        for module, is_training in flags:
            module.training = is_training
        yield
    finally:
        for module, is_training in present:
            module.training = is_training
