"""Norms that torch-mlir's table decomposes badly, or not at all."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_aten = torch.ops.aten


def _group_norm(*_: Any, **__: Any) -> None:
    """PyTorch's decomposition reads by address, which torch-mlir cannot do with dynamic sizes."""


def _instance_norm(x: Tensor, *arguments: Any) -> Any:
    """PyTorch's decomposition merges the batch with the channels, which hides it from a kernel."""
    *tensors, uses_input, momentum, eps, _ = arguments
    if not uses_input:
        return _aten.batch_norm(x, *tensors, False, momentum, eps, False)
    return NotImplemented if any(statistic is not None for statistic in tensors[2:]) else None


def _linalg_norm(
    x: Tensor, order: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    """torch-mlir neither decomposes this op nor lowers it."""
    if order is None or (len(dim) if dim else x.dim()) == 1:
        return torch.linalg.vector_norm(x, 2 if order is None else order, dim, keepdim, dtype=dtype)
    return torch.linalg.matrix_norm(x, order, dim or (0, 1), keepdim, dtype=dtype)


RULES: dict[Any, Callable[..., Any]] = {
    _aten.group_norm.default: _group_norm,
    _aten.instance_norm.default: _instance_norm,
    **dict.fromkeys((_aten.linalg_norm.default, _aten.linalg_norm.ord_str), _linalg_norm),
}
