"""Choosing the variant of a model that serves a call, and compiling one if none does."""

import copy
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.export import Dim, ExportedProgram, ShapesCollection

from ...backends.calling.checks import check_inputs
from ...backends.calling.operands import check_readable
from ...backends.calling.writes import ForkSafeLock
from ...backends.native.admission import plain_key
from ...errors import InputError, public_entry
from ...importers.pytorch.attributes import Watch
from ...torch_internals import matcher_for, pytree
from ..verification.eager import stand_in_for, traced_inputs
from .guards import excludes_unit_size
from .options import Options
from .torch_signature import argument_specs
from .variants import Variant, compile_variant, export
from .weights import Weights

_REMEMBERED_VARIANTS = 16
# `torch.export` changes the model and PyTorch's globals while it runs, so calls must not overlap.
tracing_lock = ForkSafeLock()


class Variants:
    """A model as its `watch` found it, compiled for its examples and for calls unlike those.

    All the variants run with the one set of `weights`, so they share the model's state.
    """

    def __init__(
        self,
        model: Any,
        examples: Sequence[Any],
        dynamic_shapes: Any,
        options: Options,
        weights: Weights | None = None,
    ) -> None:
        with tracing_lock:
            exported = export(model, examples, {}, dynamic_shapes, options)
            self.watch = Watch(model, exported.trace.settings)
            freezes = options.backend != "native"
            self.weights = (weights or Weights()).following(exported.flat, freezes)
        self.options = options
        self.first = compile_variant(exported, self.weights, options)
        self.weights = self.weights.written_by(self.first.signature)
        # A module can be traced again for the sizes that these guards turn away.
        guards = self.first.signature.guards
        if not isinstance(model, ExportedProgram):
            guards = [guard for guard in guards if not excludes_unit_size(guard)]
        self.signature = replace(self.first.signature, guards=guards)
        self._model, self._dynamic_shapes, self._trace = model, dynamic_shapes, exported.trace
        self._examples = pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, tuple(examples))
        self._sensitivity = exported.sensitivity
        self._argument_trees = argument_specs(exported.trace.program)
        self._is_flat = all(parameter.tree is None for parameter in self.signature.parameters)
        are_tensors = self._is_flat and all(s.kind == "tensor" for s in self.signature.inputs)
        # A native op measures its own storage.
        is_native = options.backend == "native"
        self._is_decided_by_key = is_native and are_tensors and not self._sensitivity.offsets
        self._usual: tuple[Callable[..., bool], Variant] | None = None
        stand_ins = list(map(stand_in_for, traced_inputs(exported.trace.program)))
        self._compiled: tuple[tuple[Hashable, Variant], ...] = (
            (self._sensitivity.trace_key(stand_ins), self.first),
        )

    def __deepcopy__(self, memo: dict[int, Any]) -> "Variants":
        """The copy has weights of its own, and shares the compiled code."""
        twin = copy.copy(self)
        twin.weights = copy.deepcopy(self.weights, memo)
        return twin

    def adapted(self, latest: "Variants") -> "Variants | None":
        """These variants with the model's present tensors, unless it differs in more than those."""
        replacements = self.watch.replaced_tensors()
        if replacements is None or not self.weights.can_take(replacements):
            return None
        # Compiled code holds the buffers that it does not write, and others may have since.
        if self is not latest and latest.weights.written and self.options.backend != "native":
            return None
        for name in self._trace.assigned_buffers:
            # The program writes to this buffer, where eager would leave the owner's tensor alone.
            if (old := id(self.weights.of_model.get(name))) in replacements:
                replacements[old] = self._assign(name, replacements[old].detach().clone())
        adapted = copy.copy(self)
        adapted.weights = self.weights.with_replacements(replacements)
        adapted.watch = Watch(self._model, self._trace.settings)
        return adapted

    @public_entry
    def traced_again(self, weights: Weights) -> "Variants":
        """The variants of the model as it is now."""
        return Variants(self._model, self._examples, self._dynamic_shapes, self.options, weights)

    def _flatten(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        arguments = self.signature.bind(inputs, named)
        if self._is_flat:
            return arguments
        values = []
        for argument, tree, parameter in zip(
            arguments, self._argument_trees, self.signature.parameters, strict=True
        ):
            try:
                values += tree.flatten_up_to(argument)
            except (ValueError, TypeError):
                raise InputError(
                    f"input {parameter.name} must be arranged as the examples were: "
                    f"{pytree.treespec_pprint(tree)}"
                ) from None
        return values

    def serving(
        self, inputs: Sequence[Any], named: dict[str, Any]
    ) -> tuple[Variant, Sequence[Any]]:
        """A variant for a call, if `signature` accepts that, and the call's flat inputs."""
        # The checks take longer than a small pool, so a call like the first one skips them.
        if (usual := self._usual) and not named and usual[0](*inputs):
            return usual[1], inputs
        values = self._flatten(inputs, named)
        for slot, value in zip(self.signature.inputs, values, strict=True):
            if isinstance(value, torch.Tensor):
                check_readable(slot.name, value, self.options.device)
            elif slot.kind == "tensor":
                raise InputError(
                    f"input {slot.name} is a {type(value).__name__}, but must be a tensor"
                )
        trace_key = self._sensitivity.trace_key(values)
        if not (variant := self._known(trace_key, values)):
            check_inputs(self.signature, values)
            with tracing_lock:
                variant = self._known(trace_key, values) or self._compile(trace_key, values)
        if self._is_decided_by_key and not (usual or named) and plain_key(inputs):
            self._usual = matcher_for(inputs), variant
        return variant, values

    def _known(self, trace_key: Hashable, inputs: Sequence[Any]) -> Variant | None:
        for served, variant in self._compiled:
            if served == trace_key:
                try:
                    check_inputs(variant.signature, inputs)
                except InputError:
                    continue
                return variant
        return None

    @public_entry
    def _compile(self, trace_key: Hashable, inputs: Sequence[Any]) -> Variant:
        examples = [value.detach() if torch.is_tensor(value) else value for value in inputs]
        shapes = ShapesCollection()  # type: ignore[no-untyped-call]
        for slot, example in zip(self.signature.inputs, examples, strict=True):
            # Addresses within a tensor that has gaps can be worked out only for static sizes.
            if None in slot.shape and not self._sensitivity.offsets:
                # A size of 1 is fixed, or a squeeze would be traced to keep it.
                sizes = zip(slot.shape, example.shape, strict=True)
                is_free = (declared is None and size > 1 for declared, size in sizes)
                shapes[example] = [Dim.AUTO if free else Dim.STATIC for free in is_free]
        program = self._trace.program
        positional, named = program.call_spec.in_spec.unflatten(examples)
        model = program.module() if self._model is program else self._model
        exported = export(model, positional, named, shapes if len(shapes) else None, self.options)
        variant = compile_variant(exported, self.weights, self.options)
        check_inputs(variant.signature, inputs)
        self.weights = self.weights.written_by(variant.signature)
        # This trace may have taken another path through the model.
        settings = {*self._trace.settings, *exported.trace.settings}
        self._trace = self._trace._replace(settings=settings)
        self.watch = Watch(self._model, settings)
        first, *later = self._compiled
        self._compiled = (first, *later[-_REMEMBERED_VARIANTS:], (trace_key, variant))
        return variant

    def _assign(self, name: str, tensor: torch.Tensor) -> torch.Tensor:
        path, _, attribute = name.rpartition(".")
        setattr(self._model.get_submodule(path), attribute, tensor)
        return tensor
