"""Pooling along the last axis within registers, as tables of lane shuffles.

A row is cut into chunks. A chunk loads some lanes of the source, and a few *steps* shuffle and
combine them into a block of results.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ..description.axes import Axis, Sliding, Transposed
from ..description.sizes import Size, ceil_div

# Beyond this many taps, doubling the window step by step takes fewer shuffles.
_MOST_DIRECT_TAPS = 4
_MOST_TABLE_TAPS = 8
# What starting a chunk costs, in register loads.
_CHUNK_OVERHEAD = 2
_TYPICAL_ROW = 112


class Term(NamedTuple):
    """Lanes of an earlier step's vector, step 0 being the load. None stands for the identity."""

    step: int
    lanes: tuple[int | None, ...]


Steps = tuple[tuple[Term, ...], ...]


@dataclass(frozen=True)
class Chunking:
    """Chunk c loads `loaded` lanes from `origin + c * advance` for the results from `c * block`."""

    chunks: Size
    block: int
    loaded: int
    origin: int
    advance: int
    steps: Steps

    @property
    def is_whole_row(self) -> bool:
        return self.advance == 0


def plan_chunks(axis: Axis, lanes: int, registers: int, idempotent: bool) -> Chunking | None:
    """The cheapest chunking whose load and block each fit `registers`, if there is one."""
    budget = lanes * registers
    if isinstance(axis.length, int) and isinstance(axis.outputs, int):
        fits = 0 < axis.length <= budget and axis.outputs <= budget
        if fits and (steps := _whole_row_steps(axis, idempotent, budget)):
            return Chunking(1, axis.outputs, _round_up(axis.length, lanes), 0, 0, steps)
    forward = axis.forward if isinstance(axis, Transposed) else axis
    if not isinstance(forward, Sliding):
        return None
    match forward.kernel, forward.stride, forward.dilation, forward.pad_before:
        case int(kernel), int(stride), int(dilation), int(pad):
            window = _Window(kernel, stride, dilation, pad)
        case _:
            return None
    unit = lanes if forward is axis else math.lcm(lanes, stride)
    options = [
        (block, reach)
        for block in range(unit, budget + 1, unit)
        if (reach := window.reach(block, forward is axis))[1] <= budget
    ]
    if not options or (forward is not axis and kernel > stride * _MOST_TABLE_TAPS):
        return None
    outputs = axis.outputs if isinstance(axis.outputs, int) else _TYPICAL_ROW
    block, (origin, count) = min(
        options,
        key=lambda o: -(-outputs // o[0]) * (-(-max(o[0], o[1][1]) // lanes) + _CHUNK_OVERHEAD),
    )
    if forward is axis:
        steps, advance = window.steps(list(range(count)), block, idempotent), block * stride
    else:
        steps, advance = window.transposed_steps(origin, block), block // stride
    return Chunking(ceil_div(axis.outputs, block), block, _round_up(count, lanes), origin, advance, steps)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _table(taps: list[list[int]]) -> Steps:
    """One step, from the source lanes of each result lane."""
    depth = max(1, *map(len, taps))
    columns = (tuple(lanes[n] if n < len(lanes) else None for lanes in taps) for n in range(depth))
    return (tuple(Term(0, column) for column in columns),)


def _whole_row_steps(axis: Axis, idempotent: bool, budget: int) -> Steps | None:
    length, outputs = axis.length, axis.outputs
    assert isinstance(length, int) and isinstance(outputs, int)
    if isinstance(axis, Sliding):
        match axis.kernel, axis.stride, axis.dilation, axis.pad_before:
            case int(kernel), int(stride), int(dilation), int(pad):
                window = _Window(kernel, stride, dilation, pad)
            case _:
                return None
        origin, count = window.reach(outputs, forward=True)
        if count > 2 * budget:
            return None
        row = [at if 0 <= at < length else None for at in range(origin, origin + count)]
        return window.steps(row, outputs, idempotent)
    if (axis.most_taps or math.inf) > _MOST_TABLE_TAPS:
        return None
    taps = []
    for output in range(outputs):
        match axis.taps(output):
            case int(first), int(count):
                taps.append([at for at in range(first, first + count) if axis.holds(output, at)])
    return _table(taps)


@dataclass(frozen=True)
class _Window:
    kernel: int
    stride: int
    dilation: int
    pad: int

    @property
    def span(self) -> int:
        return (self.kernel - 1) * self.dilation + 1

    def reach(self, block: int, forward: bool) -> tuple[int, int]:
        """The first source position of the first `block` results, and how many there are."""
        if forward:
            return -self.pad, (block - 1) * self.stride + self.span
        first = -((self.span - 1 - self.pad) // self.stride)
        return first, (block - 1 + self.pad) // self.stride + 1 - first

    def steps(self, row: list[int | None], block: int, idempotent: bool) -> Steps:
        """Steps over `row`, the loaded lanes in padded order."""
        levels: list[list[int | None]] = [row]
        steps = []
        # Step n holds, at each position, the window of 2^n taps that starts there.
        while self.kernel >= max(2 ** len(levels) + 1, _MOST_DIRECT_TAPS + 1):
            shift, last = 2 ** (len(levels) - 1) * self.dilation, levels[-1]
            steps.append((Term(len(steps), tuple(last[:-shift])), Term(len(steps), tuple(last[shift:]))))
            levels.append(list(range(len(last) - shift)))
        terms, tap = [], 0
        while tap < self.kernel:
            level = min(len(steps), (self.kernel - tap).bit_length() - 1)
            if idempotent and level < len(steps):
                # Windows may overlap, so one more of the widest covers the rest.
                level, tap = len(steps), self.kernel - 2 ** len(steps)
            terms.append(Term(level, tuple(levels[level][tap * self.dilation :: self.stride][:block])))
            tap += 2**level
        return (*steps, tuple(terms))

    def transposed_steps(self, origin: int, block: int) -> Steps:
        offsets = [tap * self.dilation - self.pad for tap in reversed(range(self.kernel))]
        return _table(
            [
                [(at - o) // self.stride - origin for o in offsets if (at - o) % self.stride == 0]
                for at in range(block)
            ]
        )
