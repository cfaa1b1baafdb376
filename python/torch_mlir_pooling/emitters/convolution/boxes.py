"""One box of a convolution, and the scratch in which it is worked out."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch_mlir.dialects import llvm

from ...ops.elements import Element
from ...ops.sizes import (
    Condition,
    Shape,
    Size,
    any_of,
    equal,
    flatten,
    minimum,
    product,
    unflatten,
)
from ...planner.convolution.staged import StagedPlan
from ..control import State, fold, repeat
from ..indexing import as_element, as_size, let
from ..kernels.convention import Arguments
from ..kernels.memory import Buffer


class Scratch(NamedTuple):
    """Each of the first four has an entry for each position of the box, in row-major order."""

    sums: Buffer
    # Where the position's window starts in `staged`, which row of the box it is in, and how many
    # positions of the result its first output lies past the box's.
    windows: Buffer
    rows: Buffer
    places: Buffer
    staged: Buffer

    def windows_in(self, source: Buffer, first: Size, count: int) -> list[Buffer]:
        return [source + as_size((self.windows + (first + n)).load()) for n in range(count)]

    def row_range(self, first: Size, count: int) -> tuple[Size, Size]:
        """The rows of the first and the last of so many positions."""
        lowest, highest = (as_size((self.rows + (first + n)).load()) for n in (0, count - 1))
        return lowest, highest


@dataclass(frozen=True)
class Box:
    """`counts` positions on each axis from `origin` on, in one batch item."""

    item: Size
    origin: Shape
    counts: Shape

    @property
    def positions(self) -> Size:
        return product(self.counts)


class Unit(NamedTuple):
    """One block of one box. What the unit before it left in scratch may serve it too."""

    box: Box
    block: Size
    group: Size
    phase: Shape
    first_feature: Size
    is_new_box: Condition
    is_new_source: Condition


def scratch_parts(plan: StagedPlan, arguments: Arguments, *more: Element) -> list[Buffer]:
    """Those of `Scratch`, and then parts of these types."""
    memory = Buffer(arguments.scratch, Element.I8)
    elements = plan.products.sums, Element.I64, Element.I32, Element.I64, plan.products.staged
    starts = [(memory + offset).pointer for offset in plan.scratch_offsets]
    return list(map(Buffer, starts, (*elements, *more)))


def each_unit(plan: StagedPlan, arguments: Arguments, work: Callable[[Unit], None]) -> None:
    first, last = arguments.units(plan.units)
    blocks, per_group = math.prod(plan.block_grid), math.prod(plan.block_grid[1:])

    def unit(number: Size) -> None:
        box, block = _box(plan, let(number // blocks)), let(number % blocks)
        group, *phase, features = map(let, unflatten(block, plan.block_grid))
        are_new = (any_of(equal(number, first), equal(n, 0)) for n in (block, block % per_group))
        first_feature = let(plan.first_feature(group, features))
        work(Unit(box, block, group, tuple(phase), first_feature, *are_new))

    repeat(first, last, unit)


def _box(plan: StagedPlan, number: Size) -> Box:
    item, *place = unflatten(number, (plan.batch, *(axis.boxes for axis in plan.axes)))
    origin, counts = [], []
    for axis, at in zip(plan.axes, place, strict=True):
        origin.append(let(at * axis.extent))
        is_full = axis.positions % axis.extent == 0
        left = axis.positions - origin[-1]
        counts.append(axis.extent if is_full else let(minimum(left, axis.extent)))
    return Box(let(item), tuple(origin), tuple(counts))


def list_windows(
    plan: StagedPlan, box: Box, scratch: Scratch, steps: Sequence[Size], row_axis: int
) -> None:
    """Fill in the scratch's tables. What is left of the last tile repeats the last position."""

    def enter(number: Size, point: Shape) -> None:
        outputs = [at * axis.spread for at, axis in zip(point, plan.axes, strict=True)]
        entries = offset_of(point, steps), point[row_axis], flatten(outputs, plan.outputs)
        for table, entry in zip(scratch[1:4], entries, strict=True):
            (table + number).store(as_element(entry, table.element))

    each_point(box.counts, lambda point: enter(flatten(point, box.counts), point))
    last = tuple(count - 1 for count in box.counts)
    stop = minimum(box.positions + plan.tile.positions, plan.box_room)
    repeat(box.positions, stop, lambda number: enter(number, last))


def offset_of(point: Sequence[Size], pitches: Sequence[Size]) -> Size:
    return sum(at * pitch for at, pitch in zip(point, pitches, strict=False))


def fold_points(
    ranges: Sequence[tuple[Size, Size]],
    state: State,
    body: Callable[[Shape, State], State],
    point: Shape = (),
) -> State:
    if len(point) == len(ranges):
        return body(point, state)
    return fold(
        *ranges[len(point)], state, lambda at, inner: fold_points(ranges, inner, body, (*point, at))
    )


def each_point(extents: Sequence[Size], body: Callable[[Shape], None]) -> None:
    def stateless(point: Shape, state: State) -> State:
        body(point)
        return state

    fold_points([(0, extent) for extent in extents], (), stateless)


def settled(size: Size) -> Size:
    """A loop's bound. LLVM would otherwise work it out again at every step."""
    return size if isinstance(size, int) else as_size(llvm.freeze(as_element(size, Element.I64)))
