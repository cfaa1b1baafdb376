"""One pooling op of a graph, as a callable on tensors."""

import ctypes
import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import torch

from ...description.pooling import Pooling, Requantization
from ...description.sizes import Size, substitute
from ...errors import ExecutionError, InvalidPoolingError
from ...frontends import aten
from ...frontends.call import Argument, Match
from ...planner.canonical import canonical
from .. import runtime
from .jit import Kernel, kernel_for

_REMEMBERED_SHAPES = 256
_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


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


class _Prepared(NamedTuple):
    launch: runtime.Launch
    address: int
    # The operands that need a dense copy first, with its format.
    copies: tuple[tuple[int, torch.memory_format], ...]
    # For each result, a function that allocates it.
    allocators: tuple[Callable[[], torch.Tensor], ...]


class NativeOp:
    """Takes the call's run-time values in order, and returns a tuple of results."""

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
        self._prepared: dict[tuple[Any, ...], _Prepared] = {}
        self._launch = runtime.library().pooling_launch

    def __call__(self, *values: Any) -> list[torch.Tensor]:
        key: tuple[Any, ...] = ()
        for value in values:
            key += (value,) if type(value) is int else (value.shape, value.stride())
        _, launch, copies, allocators = self._prepared.get(key) or self._prepare(key, values)
        operands = [values[slot] for slot in self._operands]
        for position, layout in copies:
            operands[position] = operands[position].contiguous(memory_format=layout)
        results = [allocate() for allocate in allocators]
        status = self._launch(
            launch,
            torch.get_num_threads(),
            operands[0].data_ptr(),
            operands[-1].data_ptr(),
            results[0].data_ptr(),
            results[-1].data_ptr(),
        )
        if status:
            raise self._failure(status, operands[-1], results[0])
        return results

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

    def _prepare(self, key: tuple[Any, ...], values: Sequence[Any]) -> _Prepared:
        known = Sizes(values)
        try:
            pooling = self.call.describe(known).pooling
        except InvalidPoolingError as error:
            raise ExecutionError(f"{self._context}: {error}") from None
        layout = self.layout(values)
        kernel, sizes = self.kernel(layout)
        launch = kernel.bind(substitute(sizes, known))
        formats = [layout, torch.contiguous_format if pooling.is_fractional else layout]
        copies = tuple(
            (position, formats[position])
            for position, slot in enumerate(self._operands)
            if not values[slot].is_contiguous(memory_format=formats[position])
        )
        allocators = tuple(
            _allocator(pooling.result_shape, getattr(torch, element.value), layout)
            for element in pooling.result_elements
        )
        if len(self._prepared) >= _REMEMBERED_SHAPES:
            self._prepared.clear()
        prepared = self._prepared[key] = _Prepared(
            launch, ctypes.addressof(launch), copies, allocators
        )
        return prepared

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
