"""Ops along an axis of a tensor that has none, and variances of too few elements."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

_aten = torch.ops.aten


def _at_rank_one(op: Any, shaped_like: int, *args: Any, **kwargs: Any) -> Any:
    """torch-mlir hangs or crashes on a tensor of rank 0. The result is shaped like one operand."""
    if all(arg.dim() for arg in args if isinstance(arg, Tensor)):
        return NotImplemented
    lifted = [x.unsqueeze(0) if isinstance(x, Tensor) and not x.dim() else x for x in args]
    result = op(*lifted, **kwargs)
    return result if args[shaped_like].dim() else result.sum(dtype=result.dtype)


def _scatter(op: Any, x: Tensor, dim: int, *rest: Any) -> Any:
    """torch-mlir crashes on a negative axis too."""
    if dim < 0 < x.dim():
        return op(x, dim + x.dim(), *rest)
    return _at_rank_one(op, 0, x, dim, *rest)


def _reduced_scatter(
    x: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True
) -> Any:
    """torch-mlir divides a mean of bytes as signed."""
    op = partial(_aten.scatter_reduce.two, include_self=include_self)
    if reduce == "mean" and not x.is_floating_point():
        counts = op(torch.ones_like(x), dim, index, torch.ones_like(source), "sum")
        return op(x, dim, index, source, "sum") // counts.clamp(min=1)
    return _scatter(op, x, dim, index, source, reduce)


def _variance(
    x: Tensor, dim: list[int] | None = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    """torch-mlir divides by a negative count if there are too few elements."""
    count = math.prod(x.shape[axis] for axis in dim) if dim and x.dim() else x.numel()
    correction = 1 if correction is None else correction
    if x.is_complex() or statically_known_true(count > max(0, math.floor(correction))):
        return NotImplemented
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    freedom = (torch.full((), count, dtype=wide.dtype) - correction).clamp(min=0)
    return ((wide - wide.mean(dim, keepdim=True)).square().sum(dim, keepdim) / freedom).to(x.dtype)


def _variance_and_mean(x: Tensor, dim: list[int] | None = None, **options: Any) -> Any:
    """torch-mlir has the same fault here as in a variance alone."""
    variance = _variance(x, dim, **options)
    keepdim = options.get("keepdim", False)
    return variance if variance is NotImplemented else (variance, x.mean(dim, keepdim))


_ALONG_AN_AXIS = [
    *(_aten.amax.default, _aten.amin.default, _aten._softmax.default, _aten.cumsum.default),
    *(_aten.cumprod.default, _aten.index_select.default),
]
_SCATTERS = [_aten.scatter_add.default, _aten.scatter.src, _aten.scatter.value]
RULES: dict[Any, Callable[..., Any]] = {
    **{op: partial(_at_rank_one, op, 0) for op in _ALONG_AN_AXIS},
    **{op: partial(_scatter, op) for op in _SCATTERS},
    _aten.gather.default: partial(_at_rank_one, _aten.gather.default, 2),
    _aten.scatter_reduce.two: _reduced_scatter,
    _aten.var.correction: _variance,
    _aten.var_mean.correction: _variance_and_mean,
}
