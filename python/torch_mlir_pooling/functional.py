"""The pooling functions of `torch.nn.functional`, on the native kernels. See docs/pytorch.md.

Each function here handles the usual calls. It declines anything else, and PyTorch's function of the
same name then runs the call or raises its own error.
"""

import functools
import inspect
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from .extras import require

require("torch", "torch_mlir_pooling.functional")

import torch
from torch import Tensor

from .backends.native.admission import require_usable
from .backends.native.fallbacks import Declined, note_fallback
from .backends.native.fallbacks import watch_fallbacks as watch_fallbacks
from .backends.native.operators import pool

_PerAxis: TypeAlias = int | Sequence[int]
_Function: TypeAlias = Callable[..., Any]


def _function(name: str, ours: _Function, rank: int) -> _Function:
    """The public function `name`. `ours` takes the number of axes, then its arguments."""
    theirs = getattr(torch.nn.functional, name)
    ours = functools.partial(ours, rank)

    def function(*arguments: Any, **named: Any) -> Any:
        if not torch.compiler.is_compiling():
            try:
                return ours(*arguments, **named)
            except (Declined, TypeError) as reason:
                note_fallback(name, reason)
        return theirs(*arguments, **named)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"`torch.nn.functional.{name}`, on the native kernels."
    function.__signature__ = inspect.signature(ours)  # type: ignore[attr-defined]
    return function


def _family(ours: _Function, ranks: Sequence[int] = (1, 2, 3)) -> list[_Function]:
    return [_function(f"{ours.__name__[1:]}{rank}d", ours, rank) for rank in ranks]


def _forms(ours: _Function, rank: int) -> list[_Function]:
    """The function, and then its `_with_indices` form, which ignores `return_indices`."""
    name, forms = f"{ours.__name__[1:]}{rank}d", {"": False, "_with_indices": True}
    return [_function(name + end, functools.partial(ours, forms[end]), rank) for end in forms]


def _avg_pool1d(
    rank: int,
    input: Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    window = kernel_size, () if stride is None else stride, padding
    return pool("avg_pool1d", input, *window, ceil_mode, count_include_pad)[0]


def _avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    window = kernel_size, () if stride is None else stride, padding
    divisor = count_include_pad, divisor_override
    return pool(f"avg_pool{rank}d", input, *window, ceil_mode, *divisor)[0]


def _max_pool(
    always_indices: bool,
    rank: int,
    input: Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    window = kernel_size, () if stride is None else stride, padding, dilation, ceil_mode
    if always_indices or return_indices:
        return pool(f"max_pool{rank}d_with_indices", input, *window)
    return pool(f"max_pool{rank}d", input, *window)[0]


def _adaptive_avg_pool(rank: int, input: Tensor, output_size: Any) -> Tensor:
    return pool(f"adaptive_avg_pool{rank}d", input, _adaptive_size(rank, input, output_size))[0]


def _adaptive_max_pool(
    always_indices: bool, rank: int, input: Tensor, output_size: Any, return_indices: bool = False
) -> Any:
    size = _adaptive_size(rank, input, output_size)
    return _maximum(f"adaptive_max_pool{rank}d", always_indices or return_indices, input, size)


def _maximum(name: str, indices: bool, *arguments: Any) -> Any:
    return pool(name, *arguments) if indices else pool(name, *arguments, indices=False)[0]


def _adaptive_size(rank: int, input: Tensor, size: Any) -> Any:
    """In two and three dimensions, None keeps an axis as long as it is."""
    if rank == 1 or not isinstance(size, list | tuple):
        return size
    if not isinstance(input, Tensor) or input.dim() <= len(size):
        require_usable(input)
        raise Declined("the input has no dimension for channels")
    return [input.size(n - len(size)) if count is None else count for n, count in enumerate(size)]


def _fractional_max_pool(
    always_indices: bool,
    rank: int,
    input: Tensor,
    kernel_size: _PerAxis,
    output_size: _PerAxis | None = None,
    output_ratio: float | Sequence[float] | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    # This comes before the samples are drawn, or else PyTorch would draw a second set.
    require_usable(input)
    if input.dim() - rank not in (1, 2):
        raise Declined(f"the input has rank {input.dim()}")
    if output_size is None:
        pairs = zip(input.shape[-rank:], _per_axis(rank, output_ratio), strict=True)
        output_size = [int(length * ratio) for length, ratio in pairs]
    if _random_samples is None:
        batch_and_channels = (1, *input.shape[:-rank])[-2:]
        _random_samples = torch.rand(*batch_and_channels, rank, dtype=input.dtype, device="cpu")
    arguments = input, kernel_size, output_size, _random_samples
    return _maximum(f"fractional_max_pool{rank}d", always_indices or return_indices, *arguments)


def _max_unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    padding: _PerAxis = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    if not (isinstance(input, Tensor) and isinstance(indices, Tensor) and input.dim() > rank):
        raise Declined("the input and its indices must be tensors with channels")
    kernel, padding = _per_axis(rank, kernel_size), _per_axis(rank, padding)
    stride = kernel if stride is None else _per_axis(rank, stride)
    axes = zip(input.shape[-rank:], kernel, stride, padding, strict=True)
    covered = [step * (windows - 1) + taps - 2 * pad for windows, taps, step, pad in axes]
    size = covered if output_size is None else list(output_size)
    size = size[2:] if len(size) == rank + 2 else size
    if output_size is not None and not (
        len(size) == rank and all(abs(size[n] - covered[n]) < stride[n] for n in range(rank))
    ):
        raise Declined(f"output_size is {size}, but must be within a stride of {covered}")
    if rank == 1:
        return pool("max_unpool2d", input[..., None], indices[..., None], [*size, 1])[0].squeeze(-1)
    return pool(f"max_unpool{rank}d", input, indices, size, *((stride, padding) * (rank == 3)))[0]


def _lp_pool(
    rank: int,
    input: Tensor,
    norm_type: float,
    kernel_size: _PerAxis,
    stride: _PerAxis | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    require_usable(input)
    if not isinstance(norm_type, int | float) or norm_type == 0:
        raise Declined(f"norm_type is {norm_type}")
    if math.isinf(norm_type):
        # The norm of order minus infinity is the least magnitude.
        sign = 1 if norm_type > 0 else -1
        window = kernel_size, stride, 0, 1, ceil_mode
        extreme: Tensor = _max_pool(False, rank, sign * input.abs(), *window)
        return sign * extreme
    average = _avg_pool1d if rank == 1 else _avg_pool
    mean = average(rank, input.pow(norm_type), kernel_size, stride, 0, ceil_mode)
    # The root has no derivative at zero, and PyTorch defines the gradient there as zero.
    mean = torch.where(mean == 0, 0, mean)
    return (mean * math.prod(_per_axis(rank, kernel_size))).pow(1 / norm_type)


def _per_axis(rank: int, value: Any) -> tuple[Any, ...]:
    values = tuple(value) if isinstance(value, list | tuple) else (value,) * rank
    if len(values) != rank:
        raise Declined(f"{value} does not have one entry for each of {rank} axes")
    return values


avg_pool1d = _function("avg_pool1d", _avg_pool1d, 1)
avg_pool2d, avg_pool3d = _family(_avg_pool, (2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = _family(_adaptive_avg_pool)
lp_pool1d, lp_pool2d, lp_pool3d = _family(_lp_pool)
max_unpool1d, max_unpool2d, max_unpool3d = _family(_max_unpool)
max_pool1d, max_pool1d_with_indices = _forms(_max_pool, 1)
max_pool2d, max_pool2d_with_indices = _forms(_max_pool, 2)
max_pool3d, max_pool3d_with_indices = _forms(_max_pool, 3)
adaptive_max_pool1d, adaptive_max_pool1d_with_indices = _forms(_adaptive_max_pool, 1)
adaptive_max_pool2d, adaptive_max_pool2d_with_indices = _forms(_adaptive_max_pool, 2)
adaptive_max_pool3d, adaptive_max_pool3d_with_indices = _forms(_adaptive_max_pool, 3)
fractional_max_pool2d, fractional_max_pool2d_with_indices = _forms(_fractional_max_pool, 2)
fractional_max_pool3d, fractional_max_pool3d_with_indices = _forms(_fractional_max_pool, 3)

__all__ = [
    name for name in dir() if name == "watch_fallbacks" or re.match(r"[a-z]\w*pool\dd", name)
]
