"""Taking a box's sums through the epilogue, and storing them."""

import operator
from collections.abc import Callable, Sequence

from ...ops.elements import Element
from ...ops.epilogue import Spread, operands_of
from ...ops.sizes import Shape, Size, ceil_div, flatten, maximum, minimum, product, times
from ...planner.convolution.staged import StagedPlan
from ..arithmetic import convert
from ..control import repeat
from ..indexing import let
from ..kernels.finishing import Finisher, Place
from ..kernels.memory import Buffer, cover
from .boxes import Box, each_point, settled

CACHE_LINE_BITS = 512


def finish(
    plan: StagedPlan,
    box: Box,
    strides: Sequence[int],
    first_feature: Size,
    sums: Buffer,
    finisher: Finisher,
    result: Buffer,
) -> None:
    """The box counts outputs, `strides` apart. Those that lie past the result are dropped."""
    outputs, features = plan.outputs, plan.groups * plan.features
    block, widths = plan.tile.block, (1 << (plan.width.bit_length() - 1), plan.tile.lanes)
    counts = [
        count
        if axis.is_even
        else let(minimum(count, ceil_div(maximum(axis.outputs - start, 0), step)))
        for count, axis, start, step in zip(box.counts, plan.axes, box.origin, strides, strict=True)
    ]

    counts = list(map(settled, counts))

    def row(point: Shape) -> None:
        at = list(map(operator.add, box.origin, times((*point, 0), strides)))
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


def prefetcher(
    plan: StagedPlan, box: Box, first_feature: Size, operands: Sequence[Buffer], result: Buffer
) -> Callable[[Size], None]:
    """Asks for the memory that `finish` will touch for the output so far past the box's first.

    It then arrives while the sums are worked out.
    """
    pairs = zip(operands_of(plan.epilogue), operands, strict=True)
    touched = [buffer for operand, buffer in pairs if operand.spread is Spread.ELEMENTS]
    touched += [result] * plan.result_is_channels_last
    features = plan.groups * plan.features
    position = flatten((box.item, *box.origin), (plan.batch, *plan.outputs))
    first = let(position * features + first_feature)

    def prefetch(place: Size) -> None:
        for buffer in touched:
            for start in range(0, plan.width, CACHE_LINE_BITS // buffer.element.bits):
                (buffer + (first + place * features + start)).prefetch()

    return prefetch
