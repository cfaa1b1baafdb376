"""`GatherND` and `ScatterND`, on the rows of a flattened tensor.

torch-mlir checks no coordinate of either, and scatters one element after another. PyTorch's
default exporter writes every assignment to a slice as a `ScatterND` of whole rows.
"""

import math
from collections.abc import Sequence

import numpy as np

from ..expansion import Expansion, Rule, Tensor
from ..folding import sizes_in
from ..shapes import slice_place
from ..symbols import Size


def _depth(new: Expansion, skipped: int) -> int:
    """How many axes of the data a row's place covers."""
    x, places = new.input(0), new.input(1)
    count = places.shape[-1] if places.rank > skipped else None
    if not isinstance(count, int) or skipped + count > x.rank:
        new.refuse(f"its indices have the shape {places.shape}, for data of the rank {x.rank}")
    return skipped + count


def _row_numbers(places: Tensor, sizes: Sequence[Size], skipped: int = 0) -> Tensor:
    """A coordinate that is out of range gives a row that is, which run time then reports."""
    new, rank = places.new, places.rank - 1
    places = places.long()
    if (len(sizes), skipped) == (1, 0):
        return places.reshaped(*places.sizes[:-1])
    numbers, is_inside = new.constant(0), new.constant(True)
    for axis, size in enumerate(map(new.integers, sizes)):
        if axis < skipped:
            at = size.positions().along(axis, rank)
        else:
            at = places.take(np.array(axis - skipped), rank)
            at = (at < 0).then("Where", at + size, at)
            is_inside &= (at >= 0) & (at < size)
        numbers = numbers * size + at
    numbers = is_inside.then("Where", numbers, new.integers(math.prod(sizes)))
    return numbers.then("Expand", new.integers(places.sizes[:-1]))


def _gather(new: Expansion) -> Tensor:
    x, skipped = new.input(0), new.attributes.get("batch_dims", 0)
    depth = _depth(new, skipped)
    rows = x.reshaped(math.prod(x.sizes[:depth]), *x.sizes[depth:])
    return rows.take(_row_numbers(new.input(1), x.sizes[:depth], skipped), 0)


def _scatter(new: Expansion) -> Tensor:
    x, depth, reduction = new.input(0), _depth(new, 0), new.attributes.get("reduction", "none")
    total, count = math.prod(x.sizes[:depth]), math.prod(new.input(1).sizes[:-1])
    if count == 0:
        return x
    rest = x.sizes[depth:]
    rows, updates = x.reshaped(total, *rest), new.input(2).reshaped(count, *rest)
    start = _start_of_run(new.input(1)) if (depth, reduction) == (1, "none") else None
    if start is not None:
        first, end = new.integers(start), new.integers(start + count)
        fits = (end <= rows.size(0)) | first.equals(end)
        updates = updates.required(fits, "an index is out of range")
        return new.stated("AssignRows", [rows.kind], rows, updates, first, end)[0]
    numbers = _row_numbers(new.input(1), x.sizes[:depth]).reshaped(count)
    if reduction in ("max", "min"):
        # torch-mlir has these for this op alone.
        return new.respelled(rows, numbers.along(0, 2), updates).reshaped(*x.sizes)
    if reduction != "none" or rows.rank == 1:
        spread = numbers.along(0, rows.rank).then("Expand", updates.then("Shape"))
        return rows.then("ScatterElements", spread, updates, reduction=reduction).reshaped(*x.sizes)
    # Only a table of where each row comes from is scattered.
    length = rows.size(0)
    origins = updates.size(0).positions() + length
    table = length.positions().then("ScatterElements", numbers, origins)
    return new.add("Concat", rows, updates, axis=0).take(table, 0).reshaped(*x.sizes)


def _start_of_run(places: Tensor) -> Size:
    """The first of these integers, if they count up by 1 and none is negative. Or else None."""
    if (known := places.contents) is not None:
        is_run = known.size and known.min() >= 0 and (np.diff(known.ravel()) == 1).all()
        return int(known.min()) if is_run else None
    if (source := places.producer) is None:
        return None
    op, step = source.node.op_type, source.optional(4 if source.node.op_type == "Slice" else 2)
    if op in ("Reshape", "Unsqueeze"):
        return _start_of_run(source.input(0))
    if op not in ("Range", "Slice") or places.rank != 1 or (step and sizes_in(step) != [1]):
        return None
    if op == "Range":
        (start,) = sizes_in(source.input(0))
        return start if start is not None and source.scope.symbols.lowest(start) >= 0 else None
    whole = source.input(0)
    parts = _start_of_run(whole), slice_place(source, sizes_in(source.input(1))[0], whole.sizes[0])
    return None if None in parts else sum(parts)


def _compress(new: Expansion) -> Tensor:
    """torch-mlir's conversion is not valid IR."""
    x, axis = new.input(0), new.attributes.get("axis")
    x, axis = (x.reshaped(math.prod(x.sizes)), 0) if axis is None else (x, x.axis(axis))
    mask = new.input(1).then("Slice", np.array([0]), new.integers(x.sizes[axis : axis + 1]))
    return x.take(mask.then("NonZero")[0], axis)


RULES: dict[str, Rule] = {"Compress": _compress, "GatherND": _gather, "ScatterND": _scatter}
