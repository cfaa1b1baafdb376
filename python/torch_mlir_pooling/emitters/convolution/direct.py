"""The kernel for convolution: stage a box, sum a block of features over it, and finish those."""

import math
from collections.abc import Sequence

from ...ops.elements import Element
from ...ops.sizes import (
    Shape,
    Size,
    any_of,
    ceil_div,
    equal,
    flatten,
    maximum,
    minimum,
    product,
    unflatten,
)
from ...planner.convolution.direct import DirectPlan
from ..arithmetic import convert
from ..control import branch, repeat
from ..indexing import let
from ..kernels.convention import Arguments
from ..kernels.finishing import Finisher, Place
from ..kernels.memory import Buffer, cover
from .boxes import Box, Scratch, each_point
from .staging import list_windows, stage
from .tiles import BlockSums


def emit(plan: DirectPlan, arguments: Arguments, buffers: Sequence[Buffer]) -> None:
    source, weights, *operands, result = buffers
    finisher = Finisher(plan.epilogue, operands, plan.groups * plan.features)
    memory = Buffer(arguments.scratch, Element.I8)
    elements = plan.products.sums, Element.I64, Element.I32, plan.products.staged
    scratch = Scratch(
        *map(Buffer, [(memory + offset).pointer for offset in plan.scratch_offsets], elements)
    )
    first, last = arguments.units(plan.units)
    blocks, per_group = math.prod(plan.block_grid), math.prod(plan.block_grid[1:])

    def unit(number: Size) -> None:
        box, block = _box(plan, let(number // blocks)), let(number % blocks)
        group, *phase, features = map(let, unflatten(block, plan.block_grid))
        is_first, used = equal(number, first), scratch
        branch(any_of(is_first, equal(block, 0)), lambda: list_windows(plan, box, scratch))
        if plan.reads_in_place:
            position = flatten((box.item, *box.origin), _positions(plan))
            used = scratch._replace(staged=source + position * plan.channels)
        else:
            branch(
                any_of(is_first, equal(block % per_group, 0)),
                lambda: stage(plan, box, let(plan.first_channel(group)), source, scratch.staged),
            )
        BlockSums(plan, box, used, weights + block * plan.block_size, tuple(phase)).emit()
        first_feature = let(plan.first_feature(group, features))
        _finish(plan, box, tuple(phase), first_feature, scratch.sums, finisher, result)

    repeat(first, last, unit)


def _positions(plan: DirectPlan) -> Shape:
    return (plan.batch, *(axis.positions for axis in plan.axes))


def _box(plan: DirectPlan, number: Size) -> Box:
    item, *place = unflatten(number, (plan.batch, *(axis.boxes for axis in plan.axes)))
    origin, counts = [], []
    for axis, at in zip(plan.axes, place, strict=True):
        origin.append(let(at * axis.extent))
        is_full = axis.positions % axis.extent == 0
        counts.append(
            axis.extent if is_full else let(minimum(axis.positions - origin[-1], axis.extent))
        )
    return Box(let(item), tuple(origin), tuple(counts))


def _finish(
    plan: DirectPlan,
    box: Box,
    phase: Shape,
    first_feature: Size,
    sums: Buffer,
    finisher: Finisher,
    result: Buffer,
) -> None:
    outputs, features = [axis.outputs for axis in plan.axes], plan.groups * plan.features
    block, strides = plan.tile.block, [len(axis.phases) for axis in plan.axes]
    starts = [let(at * step + n) for at, step, n in zip(box.origin, strides, phase, strict=True)]
    # The last position may lie past the result in some phases.
    counts = [
        count if size % step == 0 else let(minimum(count, ceil_div(maximum(size - start, 0), step)))
        for count, size, start, step in zip(box.counts, outputs, starts, strides, strict=True)
    ]
    widths = 1 << (plan.width.bit_length() - 1), plan.tile.lanes

    def row(point: Shape) -> None:
        at = [start + n * step for start, n, step in zip(starts, (*point, 0), strides, strict=True)]
        first = let(flatten(at, outputs))
        row_sums = sums + flatten((*point, 0), box.counts) * block

        def held(column: Size) -> Buffer:
            return Buffer((row_sums + column * block).pointer, plan.result)

        def position(column: Size) -> None:
            number = let(box.item * product(outputs) + first + column * strides[-1])
            pieces: list[tuple[Size, int | None]] = []
            cover(plan.width, widths, lambda start, lanes: pieces.append((start, lanes)))
            # Pieces may overlap, and be stored where the sums were, so all are loaded first.
            loaded = [(row_sums + (column * block + start)).load(lanes) for start, lanes in pieces]
            into = result + (number * features + first_feature)
            into = into if plan.result_is_channels_last else held(column)
            for (start, _), total in zip(pieces, loaded, strict=True):
                place = Place(box.item, number, first_feature + start)
                finisher.store(convert(total, sums.element, Element.F32), place, into + start)

        def one_feature(feature: Size) -> None:
            plane = box.item * features + first_feature + feature
            into = result + (plane * product(outputs) + first)
            repeat(
                0, counts[-1], lambda n: (into + n * strides[-1]).store((held(n) + feature).load())
            )

        repeat(0, counts[-1], position)
        if not plan.result_is_channels_last:
            repeat(0, plan.width, one_feature)

    each_point(counts[:-1], row)
