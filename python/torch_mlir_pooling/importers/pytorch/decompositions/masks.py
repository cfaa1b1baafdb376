"""Indexing by masks, which torch-mlir takes for places, and by several lists of places."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from ..symbolic_sizes import is_static

_aten = torch.ops.aten
_OUT_OF_RANGE = 2**62


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _as_places(indices: Sequence[Tensor | None]) -> list[Tensor | None]:
    places: list[Tensor | None] = []
    for index in indices:
        if index is None or not _is_mask(index):
            places.append(index)
            continue
        found = index.nonzero()
        places += [found.select(1, axis) for axis in range(index.dim())]
    return places


def _dynamic_lists(indices: Sequence[Tensor | None]) -> int:
    return sum(index is not None and not is_static(*index.shape) for index in indices)


def _as_one_list(x: Tensor, indices: Sequence[Tensor | None]) -> tuple[list[int], slice, Tensor]:
    """An order of the axes, the span of it that the lists index, and the flat places there."""
    given = {axis: index for axis, index in enumerate(indices) if index is not None}
    flat, is_inside = torch.zeros((), dtype=torch.int64), torch.ones((), dtype=torch.bool)
    for axis, index in given.items():
        size = x.shape[axis]
        flat = flat * size + torch.where(index < 0, index + size, index)
        is_inside = is_inside & (index >= -size) & (index < size)
    # Lists that are not side by side put their dimensions first.
    first = min(given) if max(given) - min(given) < len(given) else 0
    order = [axis for axis in range(x.dim()) if axis not in given]
    order[first:first] = given
    return order, slice(first, first + len(given)), torch.where(is_inside, flat, _OUT_OF_RANGE)


def _read(x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    """torch-mlir takes no mask, and no two lists of places that have a dynamic size."""
    if any(map(_is_mask, indices)):
        return _aten.index(x, _as_places(indices))
    if _dynamic_lists(indices) < 2:
        return NotImplemented
    order, span, places = _as_one_list(x, indices)
    merged = x.permute(order).flatten(span.start, span.stop - 1)
    return _aten.index(merged, [*[None] * span.start, places])


def _scattered(x: Tensor, indices: Sequence[Tensor | None], values: Tensor, adds: bool) -> Tensor:
    order, span, places = _as_one_list(x, indices)
    x, axis = x.permute(order), span.start
    before, after = x.shape[:axis], x.shape[span.stop :]
    shape = (*before, *places.shape, *after)
    values = values.reshape(values.shape[max(values.dim() - len(shape), 0) :])
    spread = [
        part.expand(shape).flatten(axis, axis + places.dim() - 1)
        for part in (places[(..., *[None] * len(after))], values)
    ]
    scatter = torch.scatter_add if adds else torch.scatter
    written = scatter(x.flatten(axis, span.stop - 1), axis, *spread)
    return written.reshape(x.shape).permute([order.index(n) for n in range(x.dim())])


def _nonzero(x: Tensor) -> Any:
    """Our own lowering needs an axis."""
    return NotImplemented if x.dim() else x.unsqueeze(0).nonzero()[:, :0]


def _write(
    x: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False
) -> Any:
    """torch-mlir takes a mask for places, and a dynamic list of no places for a list of one."""
    if not any(map(_is_mask, indices)):
        is_dynamic = _dynamic_lists(indices)
        return _scattered(x, indices, values, accumulate) if is_dynamic else NotImplemented
    (first, mask), *others = [(n, index) for n, index in enumerate(indices) if index is not None]
    later = x.dim() - first - mask.dim()
    spread = max(values.dim() - later, 0)
    if others or not all(statically_known_true(n == 1) for n in values.shape[:spread]):
        return _aten.index_put(x, _as_places(indices), values, accumulate)
    # The values are the same wherever the mask holds, so no size depends on the data.
    values = values.reshape(values.shape[spread:])
    return torch.where(mask.bool()[(..., *[None] * later)], x + values if accumulate else values, x)


def _selected(x: Tensor, mask: Tensor) -> Any:
    """torch-mlir has no lowering for `masked_select`."""
    x, mask = _aten.broadcast_tensors([x, mask])
    return x.reshape(-1).index_select(0, mask.reshape(-1).nonzero().select(1, 0))


RULES: dict[Any, Callable[..., Any]] = {
    _aten.index.Tensor: _read,
    _aten.nonzero.default: _nonzero,
    _aten.index_put.default: _write,
    _aten.masked_select.default: _selected,
}
