"""Pooling along the last axis within registers, as tables of lane shuffles.

A row is cut into chunks. A chunk loads some lanes of the source, and a few *steps* shuffle and
combine them into a block of results.
"""

import bisect
import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...description.axes import Axis, Sliding, Transposed
from ...description.sizes import Size, ceil_div

# Beyond this many taps, doubling the window step by step takes fewer shuffles.
_MOST_DIRECT_TAPS = 4
_MOST_TABLE_TAPS = 8
# Each run is separate code.
_MOST_RUNS = 5
# What starting a chunk costs, in register loads.
_CHUNK_OVERHEAD = 2
# Stands in for a length that only run time knows, when a block size is chosen.
_TYPICAL_OUTPUTS = 56


class Term(NamedTuple):
    """Lanes of an earlier step's result, step 0 being the load. None stands for the identity."""

    step: int
    lanes: tuple[int | None, ...]


Steps = tuple[tuple[Term, ...], ...]


@dataclass(frozen=True)
class Run:
    """Chunks that are alike, from number `first` on. The n-th of them loads a register at each of
    `columns`, counted from `origin + n * advance`, and has `results` results."""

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


def plan_chunks(axis: Axis, lanes: int, registers: int, idempotent: bool) -> Chunking | None:
    """The cheapest chunking whose loads and results fit about `registers`, if there is one."""
    forward = axis.forward if isinstance(axis, Transposed) else axis
    is_static = isinstance(axis.length, int) and isinstance(axis.outputs, int)
    if isinstance(forward, Sliding):
        numbers = (forward.kernel, forward.stride, forward.dilation, forward.pad_before)
        if not all(isinstance(number, int) for number in numbers):
            return None
        # Even where padding keeps the load short, the tables grow with the window and the stride.
        if forward is axis and forward.span + forward.stride > 2 * registers * lanes:
            return None
    elif not is_static:
        return None
    if not isinstance(axis, Sliding) and (axis.most_taps or math.inf) > _MOST_TABLE_TAPS:
        return None
    row = _Row(axis, lanes, idempotent)
    outputs = axis.outputs if isinstance(axis.outputs, int) else _TYPICAL_OUTPUTS
    unit = math.lcm(lanes, row.period)
    blocks = [*range(unit, registers * lanes + 1, unit)]
    if is_static and 0 < outputs <= registers * lanes:
        blocks.append(outputs)

    def loads(block: int) -> int:
        first, stop = row.reach(0, block, clipped=is_static and block >= outputs)
        return -(-(stop - first) // lanes)

    def cost(block: int) -> float:
        chunks = outputs / block if is_static else -(-outputs // block)
        return chunks * max(loads(block), block / lanes) + -(-outputs // block) * _CHUNK_OVERHEAD

    # One register more, for the overlap between chunks.
    for block in sorted((b for b in blocks if loads(b) <= registers + 1), key=cost):
        runs = row.static_runs(block) if is_static else [row.run(0, block, block, clipped=False)]
        if runs:
            return Chunking(ceil_div(axis.outputs, block), block, tuple(runs), not is_static)
    return None


class _Row:
    """An axis whose window parameters are all plain integers."""

    def __init__(self, axis: Any, lanes: int, idempotent: bool) -> None:
        self.axis, self.lanes, self.idempotent = axis, lanes, idempotent
        self.forward = axis.forward if isinstance(axis, Transposed) else axis
        # After `period` results the taps repeat, `shift` further on.
        self.period, self.shift = 1, 0
        if isinstance(self.forward, Sliding):
            stride: Any = self.forward.stride
            self.period, self.shift = (1, stride) if self.forward is axis else (stride, 1)

    def taps(self, output: int) -> list[int]:
        """The taps of a result that is not a sliding window, real or not."""
        forward: Any = self.forward
        if not isinstance(self.axis, Transposed):
            first, count = self.axis.taps(output)
            return list(range(first, first + count))
        padded = output + forward.pad_before
        reached = range(
            -((forward.span - 1 - padded) // forward.stride), padded // forward.stride + 1
        )
        return [at for at in reached if (padded - at * forward.stride) % forward.dilation == 0]

    def reach(self, start: int, count: int, clipped: bool) -> tuple[int, int]:
        """The range of source positions that `count` results from `start` on need."""
        axis = self.axis
        if isinstance(axis, Sliding):
            ends: list[Any] = [axis.start(start), axis.start(start + count - 1) + axis.span - 1]
        else:
            ends = [at for output in range(start, start + count) for at in self.taps(output)] or [0]
        first, stop = min(ends), max(ends) + 1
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
            if len(runs) == _MOST_RUNS:
                return None
            runs.append(self.run(number, block, min(block, outputs - number * block), clipped=True))
            if self.shift and is_inner(number):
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

        if isinstance(self.axis, Sliding):
            steps = self._sliding_steps(
                list(map(lane, range(*self.reach(start, count, False)))), count
            )
        else:
            taps = [list(map(lane, self.taps(output))) for output in range(start, start + count)]
            by_tap = list(itertools.zip_longest(*taps)) or [(None,) * count]
            steps = (tuple(Term(0, lanes) for lanes in by_tap),)
        advance = block // self.period * self.shift
        return Run(number, origin, advance, tuple(columns), stays_in_row, count, steps)

    def _sliding_steps(self, padded: list[int | None], count: int) -> Steps:
        kernel, stride, dilation = self.axis.kernel, self.axis.stride, self.axis.dilation
        levels, steps = [padded], list[tuple[Term, ...]]()
        # Step n holds, at each position, the window of 2^n taps that starts there.
        while kernel > max(2 ** len(levels), _MOST_DIRECT_TAPS):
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
