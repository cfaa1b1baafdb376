"""Norms that torch-mlir has no lowering for."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

_aten = torch.ops.aten


def _instance_norm(x: Tensor, *arguments: Any) -> Any:
    """torch-mlir ignores the running statistics, with which this is a batch norm."""
    *tensors, uses_input, momentum, eps, _ = arguments
    options = False, momentum, eps, False
    return NotImplemented if uses_input else _aten.batch_norm(x, *tensors, *options)


def _linalg_norm(
    x: Tensor, order: Any = None, dim: Any = None, keepdim: bool = False, *, dtype: Any = None
) -> Any:
    """torch-mlir neither decomposes this op nor lowers it."""
    if order is None or (len(dim) if dim else x.dim()) == 1:
        return torch.linalg.vector_norm(x, 2 if order is None else order, dim, keepdim, dtype=dtype)
    return torch.linalg.matrix_norm(x, order, dim or (0, 1), keepdim, dtype=dtype)


RULES: dict[Any, Callable[..., Any]] = {
    _aten.instance_norm.default: _instance_norm,
    _aten.linalg_norm.default: _linalg_norm,
    _aten.linalg_norm.ord_str: _linalg_norm,
}
