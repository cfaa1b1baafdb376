"""One pooling op of a graph, as a callable on tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from ...errors import ExecutionError, InvalidPoolingError, UnsupportedPoolingError
from ...torch_internals import is_under_vmap, matcher_for, without_dispatch_modes
from .admission import admit, needs_gradient, plain_key, resolved
from .calls import Call, as_tuple, aten_op, run_neighbours, spec_of
from .fallbacks import Declined, note_fallback
from .launch import Runner, Runners, bind
from .operators import pool


class NativeOp:
    """Stands in for an ATen op. It assumes nothing of its tensors from how they were traced.

    The results have PyTorch's strides or, with `keeps_format`, the memory format of the input.
    """

    def __init__(
        self, call: Call, location: str, strategy: str | None = None, keeps_format: bool = False
    ) -> None:
        self.call = call
        self.location = location
        self.strategy = strategy
        self.keeps_format = keeps_format
        self._runners = Runners()
        # Most graphs only ever see one kind of call, which is recognised without making its key.
        self._usual: tuple[Callable[..., bool], Runner] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code cannot be copied, so a copy binds its kernels again."""
        return NativeOp, (self.call, self.location, self.strategy, self.keeps_format)

    def run(self, *values: Any) -> Sequence[torch.Tensor]:
        """The results for the call's run-time values, given in the order of their slots."""
        if (usual := self._usual) and usual[0](*values):
            return usual[1](values)
        try:
            if (key := plain_key(values)) is None:
                return self._run_apart(values) if self.call.is_fused else self._run_unusual(values)
            runner = self._runners.get(key) or self._bind(key, values)
            if not usual and all(map(torch.is_tensor, values)):
                self._usual = matcher_for(values), runner
            return runner(values)
        except Declined as reason:
            note_fallback(f"torch.aten.{self.call.name}", reason, self.location)
        return self._run_in_pytorch(self.call.aten_arguments(values))

    def _run_unusual(self, values: Sequence[Any]) -> Sequence[torch.Tensor]:
        values = admit(self.call.name, values)
        if is_under_vmap() or needs_gradient(values):
            arguments = self.call.aten_arguments(values)
            return pool(self.call.name, *arguments, indices=self.call.indices)
        with without_dispatch_modes():
            key, values = resolved(values)
            return (self._runners.get(key) or self._bind(key, values))(values)

    def _bind(self, key: Any, values: Sequence[Any]) -> Runner:
        context = f"'torch.aten.{self.call.name}' at {self.location}"
        if self.call.is_fused and not self._has_traced_types(values):
            return self._runners.remember(key, self._run_apart)
        try:
            call = self.call.fitted_to(values)
            runner = bind(call, values, context, self.strategy, self.keeps_format)
        except InvalidPoolingError as error:
            raise ExecutionError(f"{context}: {error}") from None
        except UnsupportedPoolingError as error:
            if not self.call.is_fused:
                raise Declined(str(error)) from None
            runner = self._run_apart
        return self._runners.remember(key, runner)

    def _has_traced_types(self, values: Sequence[Any]) -> bool:
        traced: Any = self.call.arguments[0]
        source = spec_of(values[0])
        is_alike = source.element is traced.element and len(source.shape) == len(traced.shape)
        return is_alike and all(spec_of(values[g.slot]) == g.spec for g in self.call.given)

    def _run_apart(self, values: Sequence[Any]) -> Sequence[torch.Tensor]:
        """For tensors that the fused kernel does not take, PyTorch runs the neighbours."""
        call = self.call
        source, *rest = call.aten_arguments(values)
        arguments = [run_neighbours(call.before, source, values), *rest]
        try:
            pooled, *indices = pool(call.name, *arguments, indices=call.indices)
        except Declined as reason:
            note_fallback(f"torch.aten.{call.name}", reason, self.location)
            pooled, *indices = self._run_in_pytorch(arguments)
        return run_neighbours(call.after, pooled, values), *indices

    def _run_in_pytorch(self, arguments: Sequence[Any]) -> Sequence[torch.Tensor]:
        # Tracing adds indices to a max, which PyTorch cannot compute for every kind of tensor.
        name = self.call.name if self.call.indices else self.call.name.removesuffix("_with_indices")
        return as_tuple(aten_op(name)(*arguments))
