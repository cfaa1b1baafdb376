"""Pooling along the last axis within registers, as tables of lane shuffles.

A row is cut into chunks. A chunk loads some lanes of the source, and a few *steps* shuffle and
combine them into a block of results.
"""

import bisect
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...ops.axes import Period
from ...ops.sizes import Size, ceil_div, is_constant
from .plan import PlanningContext


class Term(NamedTuple):
    """Lanes of an earlier step's result, step 0 being the load. None stands for the identity."""

    step: int
    lanes: tuple[int | None, ...]


Steps = tuple[tuple[Term, ...], ...]


@dataclass(frozen=True)
class Run:
    """Chunks that are alike, from number `first` on.

    The n-th of them loads a register at each of `columns`, counted from `origin + n * advance`,
    and has `results` results. Unless it `stays_in_row`, a load runs into a neighbouring row.
    """

    first: int
    origin: int
    advance: int
    columns: tuple[int, ...]
    stays_in_row: bool
    results: int
    steps: Steps


@dataclass(frozen=True)
class Chunking:
    """Chunk c has the results from `c * block` on.

    The runs of a static row name only real taps. A dynamic row has one run, which is `masked`.
    """

    chunks: Size
    block: int
    runs: tuple[Run, ...]
    masked: bool


def plan_chunks(context: PlanningContext) -> Chunking | None:
    """The cheapest chunking of the last axis whose loads and results fit the registers, if any."""
    pooling, lanes, tuning = context.pooling, context.lanes, context.tuning
    axis, room = pooling.gathering_axes[-1], context.registers * context.lanes
    if context.channels != 1 or pooling.axes[-1].covers:
        return None
    if pooling.has_indices and any(other.may_be_empty for other in pooling.axes):
        return None
    is_static = is_constant(axis)
    if axis.period is None and not is_static:
        return None
    if axis.sliding:
        # Even where padding keeps the load short, the tables grow with the window and the stride.
        if axis.sliding.span + axis.sliding.stride > 2 * room:
            return None
    elif (axis.most_taps or math.inf) > tuning.table_taps:
        return None
    row = _Row(context)
    outputs = axis.outputs if isinstance(axis.outputs, int) else tuning.typical_row
    unit = math.lcm(lanes, row.period.outputs)
    blocks = [*range(unit, room + 1, unit)]
    if is_static and 0 < outputs <= room:
        blocks.append(outputs)

    def loads(block: int) -> int:
        first, stop = row.reach(0, block, clipped=is_static and block >= outputs)
        return -(-(stop - first) // lanes)

    def cost(block: int) -> float:
        chunks = -(-outputs // block)
        computed = outputs / block if is_static else chunks
        return computed * max(loads(block), block / lanes) + chunks * tuning.chunk_overhead

    # One register more, for the overlap between chunks.
    for block in sorted((b for b in blocks if loads(b) <= context.registers + 1), key=cost):
        runs = row.static_runs(block) if is_static else [row.run(0, block, block, clipped=False)]
        if runs:
            return Chunking(ceil_div(axis.outputs, block), block, tuple(runs), not is_static)
    return None


class _Row:
    """The last axis, whose windows are all given by plain integers."""

    def __init__(self, context: PlanningContext) -> None:
        self.axis: Any = context.pooling.gathering_axes[-1]
        self.lanes, self.idempotent, self.tuning = context.lanes, context.is_max, context.tuning
        self.period = self.axis.period or Period(1, 0)

    def reach(self, start: int, count: int, clipped: bool) -> tuple[int, int]:
        """The range of source positions that `count` results from `start` on need."""
        axis = self.axis
        taps = [at for output in range(start, start + count) for at in axis.positions(output)]
        first, stop = min(taps, default=0), max(taps, default=0) + 1
        if not clipped:
            return first, stop
        first = min(max(first, 0), axis.length - 1)
        return first, max(min(stop, axis.length), first + 1)

    def static_runs(self, block: int) -> list[Run] | None:
        outputs = self.axis.outputs
        chunks, number = -(-outputs // block), 0
        runs: list[Run] = []

        def is_inner(chunk: int) -> bool:
            first, stop = self.reach(chunk * block, block, clipped=False)
            return bool(first >= 0 and stop <= self.axis.length and (chunk + 1) * block <= outputs)

        while number < chunks:
            if len(runs) == self.tuning.runs:
                return None
            runs.append(self.run(number, block, min(block, outputs - number * block), clipped=True))
            if self.period.inputs and is_inner(number):
                number = bisect.bisect(range(chunks), False, number, key=lambda c: not is_inner(c))
            else:
                number += 1
        return runs

    def run(self, number: int, block: int, count: int, clipped: bool) -> Run:
        start = number * block
        origin, stop = self.reach(start, count, clipped)

        columns = list(range(0, stop - origin, self.lanes))
        stays_in_row = clipped and stop >= self.lanes
        if stays_in_row:
            columns[-1] = stop - origin - self.lanes

        def lane(position: int) -> int | None:
            if not origin <= position < stop:
                return None
            register = (position - origin) // self.lanes
            return register * self.lanes + position - origin - columns[register]

        if self.axis.sliding:
            steps = self._sliding_steps(
                list(map(lane, range(*self.reach(start, count, False)))), count
            )
        else:
            taps = [
                list(map(lane, self.axis.positions(output)))
                for output in range(start, start + count)
            ]
            by_tap = list(itertools.zip_longest(*taps)) or [(None,) * count]
            steps = (tuple(Term(0, lanes) for lanes in by_tap),)
        advance = block // self.period.outputs * self.period.inputs
        return Run(number, origin, advance, tuple(columns), stays_in_row, count, steps)

    def _sliding_steps(self, padded: list[int | None], count: int) -> Steps:
        kernel, stride, dilation = self.axis.kernel, self.axis.stride, self.axis.dilation
        levels, steps = [padded], list[tuple[Term, ...]]()
        # Step n holds, at each position, the window of 2^n taps that starts there.
        while kernel > max(2 ** len(levels), self.tuning.direct_shuffles):
            shift, last = 2 ** len(steps) * dilation, levels[-1]
            steps.append(
                (Term(len(steps), tuple(last[:-shift])), Term(len(steps), tuple(last[shift:])))
            )
            levels.append(list(range(len(last) - shift)))
        terms, tap = [], 0
        while tap < kernel:
            level = min(len(steps), (kernel - tap).bit_length() - 1)
            if self.idempotent and level < len(steps):
                # Windows may overlap, so one more of the widest covers the rest.
                level, tap = len(steps), kernel - 2 ** len(steps)
            terms.append(Term(level, tuple(levels[level][tap * dilation :: stride][:count])))
            tap += 2**level
        return (*steps, tuple(terms))
