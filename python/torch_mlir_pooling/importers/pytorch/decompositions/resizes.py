"""Interpolation, one axis at a time, to static or dynamic sizes.

The formulas are those of ATen's UpSample.h. PyTorch's own decompositions gather every corner for
each result, and round the positions otherwise than its kernels do.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ...sampling import taps_at, total
from ..symbolic_sizes import is_static

_aten = torch.ops.aten
# ATen's nearest kernel for channels last overrules the factor of an axis that stays or doubles. It
# also takes each image up to this sum of the result's sizes.
_SMALL_IMAGE = 128
# The inverse of another factor is rounded, so ATen does not repeat every element equally.
_EXACT_FACTORS = (1, 2, 4, 8)


def nearest_with_channels_last(x: Tensor, *arguments: Any) -> Tensor:
    return _resized("nearest", x, *arguments, is_last=True)


def _resized(
    mode: str, x: Tensor, sizes: Sequence[int] | None, *rest: Any, is_last: bool = False
) -> Tensor:
    # `rest` has `align_corners` unless the mode is a nearest one, and then any scale factors.
    is_nearest = mode.startswith("nearest")
    aligns, *factors = (False, *rest) if is_nearest else rest
    factors = list(factors[0]) if factors and isinstance(factors[0], list | tuple) else factors
    factors = [*factors, *[None] * x.dim()][: x.dim() - 2]
    if not (is_nearest or x.is_floating_point()):
        raise NotImplementedError(f"{mode} interpolation is not lowered for {x.dtype}")
    sizes = sizes or list(map(_scaled, x.shape[2:], factors))
    if is_nearest and all(factor in _EXACT_FACTORS for factor in factors):
        return _repeated(x, list(map(int, factors)))
    wide = torch.promote_types(x.dtype, torch.float32)
    result = x if is_nearest else x.to(wide)
    # The last axis has the slowest gather, so it goes first, while an enlarged tensor is small.
    for axis in reversed(range(2, x.dim())):
        before, after, factor = x.shape[axis], sizes[axis - 2], factors[axis - 2]
        if is_static(before, after) and before == after and factor in (None, 1):
            continue
        old, new = (torch.full((), size, dtype=wide) for size in (before, after))
        if aligns:
            step = (old - 1) / (new - 1).clamp(min=1)
        elif not factor:
            step = old / new
        else:
            step = torch.full((), 1 / factor, dtype=wide)
            if factor % 1 and mode == "linear":
                step = torch.where(old == new, 1, step)
            elif factor % 1 and mode == "nearest" and (is_last or len(sizes) == 2):
                overrules = torch.full((), 0 if is_last else sum(sizes)) <= _SMALL_IMAGE
                step = torch.where(overrules & ((old == new) | (2 * old == new)), old / new, step)
        places = torch.arange(after).to(wide)
        if is_nearest:
            places = (places + 0.5 if mode == "nearest-exact" else places) * step
            result = _taken(result, axis, places.long())
        else:
            places = places * step if aligns else (places + 0.5) * step - 0.5
            taps = taps_at(places.clamp(min=0) if mode == "linear" else places, mode)
            along_axis = (..., *[None] * (x.dim() - 1 - axis))
            result = total([_taken(result, axis, at) * weight[along_axis] for at, weight in taps])
    return result.to(x.dtype).clone()


def _repeated(x: Tensor, counts: Sequence[int]) -> Tensor:
    """A broadcast, which IREE runs much faster than a gather if the sizes are dynamic."""
    spread = x[(..., *(slice(None), None) * len(counts))]
    spread = spread.expand(-1, -1, *(size for count in counts for size in (-1, count)))
    spread = spread.clone(memory_format=torch.contiguous_format)
    return spread.view(*x.shape[:2], *map(_scaled, x.shape[2:], counts))


def _scaled(size: int, factor: float) -> Any:
    """No result is empty, and a later slice of one element is static only if that is known."""
    return torch.sym_max(1, torch.sym_int(size * factor)) if factor % 1 else size * int(factor)


def _taken(x: Tensor, axis: int, places: Tensor) -> Tensor:
    return x.index_select(axis, places.clamp(0, x.shape[axis] - 1))


_MODES = {
    **{f"upsample_nearest{rank}d": "nearest" for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": "nearest-exact" for rank in (1, 2, 3)},
    **dict.fromkeys(("upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d"), "linear"),
    "upsample_bicubic2d": "cubic",
}
RULES: dict[Any, Callable[..., Any]] = {
    getattr(getattr(_aten, name), overload): partial(_resized, mode)
    for name, mode in _MODES.items()
    for overload in ("default", "vec")
}
