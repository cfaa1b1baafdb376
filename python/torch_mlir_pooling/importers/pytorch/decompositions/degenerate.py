"""Ops along an axis of a tensor that has none, and variances of too few elements.

torch-mlir hangs or crashes on the first kind, and divides the second by a negative count.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ..symbolic_sizes import is_static

_aten = torch.ops.aten


def _at_rank_one(op: Any, shaped_like: int, *args: Any, **kwargs: Any) -> Any:
    """The result has the shape of one operand, at least where that has no axis."""
    if all(arg.dim() for arg in args if isinstance(arg, Tensor)):
        return NotImplemented
    lifted = [
        arg.unsqueeze(0) if isinstance(arg, Tensor) and not arg.dim() else arg for arg in args
    ]
    result = op(*lifted, **kwargs)
    return result if args[shaped_like].dim() else result.sum(dtype=result.dtype)


def _variance(
    x: Tensor, dim: list[int] | None = None, *, correction: Any = None, keepdim: bool = False
) -> Any:
    count = math.prod(x.shape[axis] for axis in dim) if dim and x.dim() else x.numel()
    if not is_static(count) or count > max(0, 1 if correction is None else correction):
        return NotImplemented
    return (x - x.mean(dim, keepdim=True)).square().sum(dim, keepdim) / 0


def _variance_and_mean(x: Tensor, dim: list[int] | None = None, **options: Any) -> Any:
    variance = _variance(x, dim, **options)
    keepdim = options.get("keepdim", False)
    return variance if variance is NotImplemented else (variance, x.mean(dim, keepdim))


_ALONG_AN_AXIS = [
    *(_aten.amax.default, _aten.amin.default, _aten._softmax.default, _aten.cumsum.default),
    *(_aten.cumprod.default, _aten.index_select.default, _aten.scatter_add.default),
    *(_aten.scatter.src, _aten.scatter.value, _aten.scatter_reduce.two),
]
RULES: dict[Any, Callable[..., Any]] = {
    **{op: partial(_at_rank_one, op, 0) for op in _ALONG_AN_AXIS},
    _aten.gather.default: partial(_at_rank_one, _aten.gather.default, 2),
    _aten.var.correction: _variance,
    _aten.var_mean.correction: _variance_and_mean,
}
