"""One pooling op of a graph, as a callable on tensors."""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...description.pooling import Pooling, Requantization
from ...description.sizes import Size, substitute
from ...errors import ExecutionError, InvalidPoolingError
from ...frontends import aten
from ...frontends.call import Argument, Match
from ...planner.kernels.problem import canonical
from .. import runtime
from .jit import Kernel, kernel_for

_REMEMBERED_SHAPES = 256
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}

_Runner = Callable[[Sequence[Any]], Sequence[torch.Tensor]]


@dataclass(frozen=True)
class Call:
    """An ATen pooling call. Its run-time values are numbered: a symbol's handle is `(n, None)` for
    integer n, and `(n, d)` for dimension d of tensor n. `tensors` maps argument positions to n."""

    name: str
    arguments: tuple[Argument, ...]
    tensors: tuple[tuple[int, int], ...]
    indices: bool
    requantization: Requantization | None = None

    def describe(self, sizes: Any = None) -> Match:
        """Describe the call, with these values for its symbols or else with the symbols."""
        arguments = self.arguments if sizes is None else substitute(self.arguments, sizes)
        match = aten.describe(self.name, arguments, indices=self.indices)
        if self.requantization is None:
            return match
        element = self.requantization.source.element
        fused = replace(match.pooling, element=element, requantization=self.requantization)
        return replace(match, pooling=fused)


class Sizes(dict[Any, Size]):
    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__()
        self._values = values

    def __missing__(self, handle: tuple[int, int | None]) -> Any:
        value = self._values[handle[0]]
        return value if handle[1] is None else value.shape[handle[1]]


class NativeOp:
    def __init__(self, call: Call, location: str, strategy: str | None = None) -> None:
        self.call = call
        self.location = location
        self._strategy = strategy
        match = call.describe()
        self.pooling: Pooling = match.pooling
        slots = dict(call.tensors)
        self._operands = [slots[position] for position in match.operands]
        # The result takes its memory format from `self`, which a gradient does not otherwise read.
        self._model = slots[aten.OPS[call.name][0].parameters.index("self")]
        self._runners: dict[Any, _Runner] = {}

    def run(self, *values: Any) -> Sequence[torch.Tensor]:
        """The results for the call's run-time values, given in order."""
        # Python's overhead is most of a small call, hence the path for a lone tensor.
        key: Any
        if len(values) == 1:
            key = values[0].shape, values[0].stride()
        else:
            key = tuple([v if type(v) is int else (v.shape, v.stride()) for v in values])
        run = self._runners.get(key)
        if run is None:
            if len(self._runners) >= _REMEMBERED_SHAPES:
                self._runners.clear()
            run = self._runners[key] = self._prepare(values)
        return run(values)

    def layout(self, values: Sequence[Any]) -> torch.memory_format:
        """The memory format of the results, which follows the input's as in PyTorch."""
        model = values[self._model]
        if len(self.pooling.batch) != 2 or model.dim() not in _CHANNELS_LAST:
            return torch.contiguous_format
        return torch._prims_common.suggest_memory_format(model)

    def kernel(self, layout: torch.memory_format) -> tuple[Kernel, tuple[Size, ...]]:
        """The kernel for a memory format, and the sizes that it reads."""
        problem, sizes = canonical(self.pooling, channels_last=layout != torch.contiguous_format)
        return kernel_for(problem, len(sizes), self._strategy), sizes

    def _prepare(self, values: Sequence[Any]) -> _Runner:
        """Check the call for these sizes and strides, and bind its kernel to them."""
        known = Sizes(values)
        try:
            pooling = self.call.describe(known).pooling
        except InvalidPoolingError as error:
            raise ExecutionError(f"{self._context}: {error}") from None
        layout = self.layout(values)
        kernel, sizes = self.kernel(layout)
        launch = kernel.bind(substitute(sizes, known))
        source_slot, companion_slot = self._operands[0], self._operands[-1]
        # Indices lie like the values that they go with, and fractional samples have no layout.
        companion_layout = layout if pooling.is_backward else torch.contiguous_format
        is_dense = values[source_slot].is_contiguous(memory_format=layout)
        new_result, *new_indices = (
            _allocator(pooling.result_shape, getattr(torch, element.value), layout)
            for element in pooling.result_elements
        )
        start, pack, threads = (
            runtime.library().pooling_launch,
            runtime.CALL.pack,
            torch.get_num_threads,
        )

        def run(values: Sequence[Any]) -> Sequence[torch.Tensor]:
            source, companion = values[source_slot], None
            if not is_dense:
                source = source.contiguous(memory_format=layout)
            if companion_slot != source_slot:
                companion = values[companion_slot].contiguous(memory_format=companion_layout)
            results: Sequence[torch.Tensor] = (
                (new_result(), new_indices[0]()) if new_indices else (new_result(),)
            )
            call = pack(
                ctypes.addressof(launch),
                threads(),
                source.data_ptr(),
                0 if companion is None else companion.data_ptr(),
                results[0].data_ptr(),
                results[1].data_ptr() if new_indices else 0,
            )
            if status := start(call):
                raise self._failure(status, values[companion_slot], results[0])
            return results

        return run

    @property
    def _context(self) -> str:
        return f"'torch.aten.{self.call.name}' at {self.location}"

    def _failure(self, status: int, indices: torch.Tensor, result: torch.Tensor) -> Exception:
        if status == runtime.OUT_OF_MEMORY:
            return MemoryError(f"{self._context}: cannot allocate scratch memory")
        plane = math.prod(result.shape[len(self.pooling.batch) :])
        stray = indices[(indices < 0) | (indices >= plane)][0].item()
        return ExecutionError(
            f"{self._context}: index {stray} is out of range: "
            f"each must be at least 0 and less than {plane}"
        )


def _allocator(
    shape: Any, dtype: torch.dtype, layout: torch.memory_format
) -> Callable[[], torch.Tensor]:
    strides = torch.empty(shape, dtype=dtype, device="meta", memory_format=layout).stride()
    # Inductor's allocator skips the dispatcher, which would take half of a small call.
    allocate = torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]
    return functools.partial(allocate, shape, strides, dtype)
