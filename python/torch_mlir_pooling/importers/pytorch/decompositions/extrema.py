"""Ops that rank floats. PyTorch puts NaN above all, and torch-mlir passes over it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

_aten = torch.ops.aten
_INTEGERS = {2: torch.int16, 4: torch.int32, 8: torch.int64}
_Reduce = Callable[..., Tensor]


def _with_position(reduce: _Reduce, x: Tensor, dim: int, keepdim: bool = False) -> Any:
    if x.dim() == 0:
        return x.clone(), torch.zeros((), dtype=torch.int64)
    if not x.is_floating_point():
        return NotImplemented
    axis = dim % x.dim()
    best, size = reduce(x, axis, keepdim), x.shape[axis]
    is_best = (x == (best if keepdim else best.unsqueeze(axis))) | (x != x)
    places = torch.arange(size).view(-1, *[1] * (x.dim() - 1 - axis))
    return best, torch.where(is_best, places, torch.iinfo(torch.int64).max).amin(axis, keepdim)


def _position(reduce: _Reduce, x: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    if not x.is_floating_point():
        return NotImplemented
    if dim is None:
        return _position(reduce, x.reshape(-1), 0).view([1] * x.dim() if keepdim else [])
    return _with_position(reduce, x, dim, keepdim)[1]


def _sort(x: Tensor, dim: int = -1, descending: bool = False) -> Any:
    """Sort by integers that are ordered as the floats are. torch-mlir's sort is always stable."""
    if x.dim() == 0:
        return x.clone(), torch.zeros((), dtype=torch.int64)
    if not x.is_floating_point():
        return NotImplemented
    bits = x.abs().view(_INTEGERS[x.element_size()])
    keys = torch.where(x != x, torch.iinfo(bits.dtype).max, torch.where(x < 0, -bits, bits))
    places = _aten.sort.default(keys, dim, descending)[1]
    return x.gather(dim, places), places


def _stable_sort(x: Tensor, *, stable: bool | None, dim: int = -1, descending: bool = False) -> Any:
    return _aten.sort.default(x, dim, descending)


def _top(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    ranked = _aten.sort.default(x, dim, largest)
    return tuple(part.narrow(dim, 0, k) if x.dim() else part for part in ranked)


def _kth(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    ranked = _aten.sort.default(x, dim)
    if x.dim() == 0:
        return ranked
    return tuple(
        part.narrow(dim, k - 1, 1) if keepdim else part.select(dim, k - 1) for part in ranked
    )


RULES: dict[Any, Callable[..., Any]] = {
    _aten.max.dim: partial(_with_position, torch.amax),
    _aten.min.dim: partial(_with_position, torch.amin),
    _aten.argmax.default: partial(_position, torch.amax),
    _aten.argmin.default: partial(_position, torch.amin),
    _aten.sort.default: _sort,
    _aten.sort.stable: _stable_sort,
    _aten.topk.default: _top,
    _aten.kthvalue.default: _kth,
}
