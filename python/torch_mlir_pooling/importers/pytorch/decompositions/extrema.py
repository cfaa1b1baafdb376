"""Ops that rank floats. PyTorch puts NaN above all, and torch-mlir passes over it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

_aten = torch.ops.aten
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


def _ranked(op: Any, x: Tensor, *args: Any, **kwargs: Any) -> Any:
    """Our own sort needs an axis, and a type that is a number."""
    if x.dim() == 0:
        return x.clone(), torch.zeros((), dtype=torch.int64)
    if x.dtype != torch.bool:
        return NotImplemented
    values, places = op(x.byte(), *args, **kwargs)
    return values.bool(), places


def _sort(x: Tensor, dim: int = -1, descending: bool = False, *, stable: Any = None) -> Any:
    """Our own sort is always stable."""
    return _aten.sort.default(x, dim, descending)


def _kth(x: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> Any:
    """torch-mlir's selection misplaces a NaN, and IREE cannot compile it."""
    ranked = _aten.sort.default(x, dim)
    if x.dim() == 0:
        return ranked
    return tuple(y.narrow(dim, k - 1, 1) if keepdim else y.select(dim, k - 1) for y in ranked)


RULES: dict[Any, Callable[..., Any]] = {
    _aten.max.dim: partial(_with_position, torch.amax),
    _aten.min.dim: partial(_with_position, torch.amin),
    _aten.argmax.default: partial(_position, torch.amax),
    _aten.argmin.default: partial(_position, torch.amin),
    **{op: partial(_ranked, op) for op in (_aten.sort.default, _aten.topk.default)},
    _aten.sort.stable: _sort,
    _aten.kthvalue.default: _kth,
}
