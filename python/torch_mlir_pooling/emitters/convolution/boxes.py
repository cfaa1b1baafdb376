"""One box of a convolution, and the scratch in which it is worked out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...ops.sizes import Shape, Size, equal, product, select
from ...planner.convolution.boxes import BoxedAxis
from ..control import repeat
from ..indexing import let
from ..kernels.memory import Buffer


class Scratch(NamedTuple):
    """Each of the first three has an entry for each position of the box, in row-major order."""

    sums: Buffer
    # Where the position's window starts in `staged`, and which row of the box it is in.
    windows: Buffer
    rows: Buffer
    staged: Buffer


@dataclass(frozen=True)
class Box:
    """`counts` positions on each axis from `origin` on, in one batch item."""

    item: Size
    origin: Shape
    counts: Shape

    @property
    def positions(self) -> Size:
        return product(self.counts)


def phase_taps(axis: BoxedAxis, phase: Size) -> tuple[Size, Size]:
    """Which of the window's taps is a phase's first, and how many it has."""

    def looked_up(values: Sequence[int]) -> Size:
        found: Size = values[0]
        for number, value in enumerate(values):
            found = found if value == values[0] else select(equal(phase, number), value, found)
        return let(found)

    firsts, counts = zip(*((first, len(taps)) for first, taps in axis.phases), strict=True)
    return looked_up(firsts), looked_up(counts)


def each_point(extents: Sequence[Size], body: Callable[[Shape], None], point: Shape = ()) -> None:
    if len(point) == len(extents):
        body(point)
    else:
        repeat(0, extents[len(point)], lambda at: each_point(extents, body, (*point, at)))
