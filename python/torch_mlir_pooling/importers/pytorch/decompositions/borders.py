"""Pads that repeat the input, and `roll`, as a gather along each axis. Sizes may be dynamic."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...sampling import BORDERS
from ..symbolic_sizes import is_static

_aten = torch.ops.aten


def _padded(mode: str, x: Tensor, pads: Sequence[int]) -> Tensor:
    """torch-mlir lowers these pads only for some ranks, and for static sizes."""
    for n, (before, after) in enumerate(zip(pads[::2], pads[1::2], strict=True)):
        axis = x.dim() - 1 - n
        if not (is_static(before, after) and before == after == 0):
            places = torch.arange(before + x.shape[axis] + after) - before
            x = x.index_select(axis, BORDERS[mode](places, torch.full((), x.shape[axis])))
    return x.clone()


def _roll(x: Tensor, shifts: Sequence[int], dims: Sequence[int] = ()) -> Tensor:
    """torch-mlir's own is wrong for a shift past the size."""
    if not dims:
        return _roll(x.reshape(-1), shifts, [0]).view(x.shape)
    for shift, axis in zip(shifts, dims, strict=True):
        size = x.shape[axis]
        if not is_static(size, shift):
            x = x.index_select(axis, (torch.arange(size) - shift) % size)
        elif size and (cut := shift % size):
            x = torch.cat([x.narrow(axis, size - cut, cut), x.narrow(axis, 0, size - cut)], axis)
    return x.clone()


RULES: dict[Any, Callable[..., Any]] = {
    **{
        getattr(_aten, f"{name}_pad{rank}d").default: partial(_padded, mode)
        for name, mode in (("reflection", "reflect"), ("replication", "edge"))
        for rank in (1, 2, 3)
    },
    _aten.roll.default: _roll,
}
