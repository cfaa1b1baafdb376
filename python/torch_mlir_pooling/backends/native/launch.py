"""Binding a kernel to the sizes and strides of a call. Only this module handles raw pointers."""

import ctypes
import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import torch

from ...errors import ExecutionError
from ...ops.epilogue import operands_of
from ...ops.pooling import Pooling
from ...ops.sizes import Size, substitute
from ...planner.kernels.problem import canonical
from ...torch_internals import allocate, is_profiling
from .. import runtime
from .calls import Call, Sizes, dtype_of
from .jit import Kernel, kernel_for
from .large_results import allocate_large, is_large
from .layouts import Layout, dense_strides, layout_for, same_addresses

Runner: TypeAlias = Callable[[Sequence[Any]], Sequence[torch.Tensor]]


class Runners(dict[Hashable, Runner]):
    """Bound kernels by their `plain_key`. Each keeps its machine code alive, hence the limit."""

    LIMIT = 256

    def remember(self, key: Hashable, runner: Runner) -> Runner:
        if len(self) >= self.LIMIT:
            self.clear()
        self[key] = runner
        return runner


def kernel_of(
    pooling: Pooling, layout: Layout, strategy: str | None
) -> tuple[Kernel, tuple[Size, ...]]:
    """The kernel for a pooling, and the sizes that it reads when it runs."""
    problem, sizes = canonical(pooling, channels_last=layout.in_kernel)
    return kernel_for(problem, strategy), sizes


def bind(
    call: Call,
    values: Sequence[Any],
    context: str,
    strategy: str | None = None,
    keeps_format: bool = False,
) -> Runner:
    """A runner for ordinary tensors with the shapes, strides and dtypes of those in `values`.

    `context` begins its error messages. Raises if the call breaks a rule at these sizes.
    """
    known = Sizes(values)
    match = call.describe(known)
    pooling = match.pooling
    layout = layout_for(call.name, pooling, values[call.input_slot], keeps_format)
    kernel, sizes = kernel_of(call.describe().pooling, layout, strategy)
    launch = kernel.bind(substitute(sizes, known))
    source_slot, *other_slots = (dict(call.tensors)[position] for position in match.operands)
    readers = [_reader(values, source_slot, layout.in_kernel, layout.channels, context)]
    # Indices lie like the values that they go with, and fractional samples have no layout.
    others_last = layout.in_kernel and pooling.is_backward
    readers += [_reader(values, n, others_last, layout.channels, context) for n in other_slots]
    for operand in operands_of(pooling.prologue + pooling.epilogue):
        readers.append(_vector_reader(values, operand.number, pooling.batch[1], context))

    shape: Any = pooling.result_shape
    strides = dense_strides(shape, layout.in_kernel, layout.channels)
    wanted_strides = dense_strides(shape, layout.in_results, layout.channels)
    must_rearrange = not same_addresses(shape, strides, wanted_strides)
    new_result, *new_indices = (
        _allocator(shape, strides if must_rearrange else wanted_strides, dtype_of(element))
        for element in pooling.result_elements
    )
    start, pack = runtime.library().pooling_launch, runtime.call_packer(launch.buffers)
    threads, event = torch.get_num_threads, f"torch_mlir_pooling::{call.name}"

    # Python's overhead is most of a small call, so all that can be settled is settled above.
    def run(values: Sequence[Any]) -> Sequence[torch.Tensor]:
        operands = [read(values) for read in readers]
        results = (new_result(), new_indices[0]()) if new_indices else (new_result(),)
        tensors = (*operands, *results)
        packed = pack(ctypes.addressof(launch), threads(), *map(torch.Tensor.data_ptr, tensors))
        if is_profiling():
            with torch.profiler.record_function(event):
                status = start(packed)
        else:
            status = start(packed)
        if status:
            raise _failure(status, pooling, operands[-1], context)
        if must_rearrange:
            return tuple(_copy(result, wanted_strides) for result in results)
        return results

    return run


def _reader(
    values: Sequence[Any], slot: int, channels_last: bool, channels: int, context: str
) -> Callable[[Sequence[Any]], torch.Tensor]:
    """A function that gives the tensor in `slot` without gaps, in the kernel's layout."""
    shape, strides, width = values[slot].shape, values[slot].stride(), values[slot].itemsize
    dense = dense_strides(shape, channels_last, channels)
    is_dense = same_addresses(shape, strides, dense)
    reach = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    is_empty = 0 in shape

    def read(values: Sequence[Any]) -> torch.Tensor:
        tensor: torch.Tensor = values[slot]
        # Sharding frameworks free a tensor's storage and leave its shape as it was.
        held = tensor.untyped_storage().nbytes()
        if held < (tensor.storage_offset() + reach) * width and not is_empty:
            raise ExecutionError(
                f"{context}: a tensor of shape {list(shape)} reaches past its storage of {held} "
                "bytes, which was freed or resized"
            )
        return tensor if is_dense else _copy(tensor, dense)

    return read


def _vector_reader(
    values: Sequence[Any], slot: int, channels: Any, context: str
) -> Callable[[Sequence[Any]], torch.Tensor]:
    """Like `_reader`, for a value for each channel. A lone value stands for all of them."""
    read = _reader(values, slot, False, 0, context)
    if values[slot].numel() == channels:
        return read
    return lambda values: read(values).reshape(1).repeat(channels)


def _allocator(
    shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> Callable[[], torch.Tensor]:
    function = allocate_large if is_large(shape, dtype) else allocate
    return functools.partial(function, shape, strides, dtype)


def _copy(tensor: torch.Tensor, strides: Sequence[int]) -> torch.Tensor:
    return allocate(tuple(tensor.shape), strides, tensor.dtype).copy_(tensor)


def _failure(status: int, pooling: Pooling, indices: Any, context: str) -> Exception:
    if status == runtime.OUT_OF_MEMORY:
        return MemoryError(f"{context}: cannot allocate scratch memory")
    plane: Any = math.prod(pooling.lengths)
    stray = indices[(indices < 0) | (indices >= plane)][0].item()
    return ExecutionError(
        f"{context}: index {stray} is out of range: each must be at least 0 and less than {plane}"
    )
