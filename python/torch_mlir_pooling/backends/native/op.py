"""One pooling op of a graph, as a callable on tensors."""

from collections.abc import Sequence
from typing import Any

import torch

from ...errors import ExecutionError, InvalidPoolingError, UnsupportedPoolingError
from ...ops.pooling import Quantized
from .admission import admit, needs_gradient, plain_key, resolved
from .calls import Call, as_tuple, aten_op, dtype_of
from .fallbacks import Declined, note_fallback
from .launch import Runner, Runners, bind
from .operators import pool
from .torch_internals import is_under_vmap, without_dispatch_modes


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

    def __reduce__(self) -> tuple[Any, ...]:
        """Machine code cannot be copied, so a copy binds its kernels again."""
        return NativeOp, (self.call, self.location, self.strategy, self.keeps_format)

    def run(self, *values: Any) -> Sequence[torch.Tensor]:
        """The results for the call's run-time values, given in the order of their slots."""
        try:
            key = plain_key(values)
            if key is None:
                return self._run_unusual(values)
            return (self._runners.get(key) or self._bind(key, values))(values)
        except Declined as reason:
            note_fallback(f"torch.aten.{self.call.name}", reason, self.location)
        return self._run_in_pytorch(values)

    def _run_unusual(self, values: Sequence[Any]) -> Sequence[torch.Tensor]:
        values = admit(self.call.name, values)
        if is_under_vmap() or needs_gradient(values):
            if self.call.requantization:
                raise Declined("a pool that is fused with quantization cannot run under vmap")
            arguments = self.call.aten_arguments(values)
            return pool(self.call.name, *arguments, indices=self.call.indices)
        with without_dispatch_modes():
            key, values = resolved(values)
            return (self._runners.get(key) or self._bind(key, values))(values)

    def _bind(self, key: Any, values: Sequence[Any]) -> Runner:
        context = f"'torch.aten.{self.call.name}' at {self.location}"
        fused = self.call.requantization
        if fused and values[0].dtype != dtype_of(fused.source.element):
            raise Declined(f"the input has {values[0].dtype}, but was traced as quantized")
        try:
            call = self.call.fitted_to(values)
            runner = bind(call, values, context, self.strategy, self.keeps_format)
        except InvalidPoolingError as error:
            raise ExecutionError(f"{context}: {error}") from None
        except UnsupportedPoolingError as error:
            raise Declined(str(error)) from None
        return self._runners.remember(key, runner)

    def _run_in_pytorch(self, values: Sequence[Any]) -> Sequence[torch.Tensor]:
        # Tracing adds indices to a max, which PyTorch cannot compute for every kind of tensor.
        name = self.call.name if self.call.indices else self.call.name.removesuffix("_with_indices")
        op, fused = aten_op(name), self.call.requantization
        source, *rest = self.call.aten_arguments(values)
        if fused is None:
            return as_tuple(op(source, *rest))
        decomposed = torch.ops.quantized_decomposed
        source = decomposed.dequantize_per_tensor(source, *_parameters(fused.source))
        pooled = as_tuple(op(source, *rest))[0]
        return (decomposed.quantize_per_tensor(pooled, *_parameters(fused.result)),)


def _parameters(stored: Quantized) -> tuple[Any, ...]:
    return stored.scale, stored.zero_point, stored.lowest, stored.highest, dtype_of(stored.element)
