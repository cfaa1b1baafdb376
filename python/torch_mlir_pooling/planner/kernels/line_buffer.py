"""The kernel that combines a window's rows into a line of scratch, and then pools along it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from ...ops.axes import Sliding
from ...ops.pooling import most_taps
from ...ops.sizes import ceil_div
from .plan import KernelPlan, PlanningContext, power_of_two_from


class Group(NamedTuple):
    """The value that line number `line` holds, `offset` positions past a window's start."""

    line: int
    offset: int


@dataclass(frozen=True)
class SharedGroups:
    """For windows that overlap much, and so can share the work on groups of their taps.

    Line 0 is first halved `halvings` times, by combining neighbours. Then each of `passes` makes
    the next line: at every position, it combines its groups. The groups of `window` make a result.
    """

    axis: Sliding
    halvings: int
    passes: tuple[tuple[Group, ...], ...]
    window: tuple[Group, ...]
    # The distance between two windows, once the line is halved.
    stride: int
    # With channels first, the results that are made at once, and the lanes loaded for them.
    lanes: int
    loaded_lanes: int

    def scratch_bytes(self, line_bytes: int) -> int:
        return (1 + len(self.passes)) * line_bytes


@dataclass(frozen=True)
class SeparateWindows:
    """For windows that share little. Each is `loads` vectors of `lanes`, and the lanes of that
    many windows are combined together. The first `full_loads` lie within every window."""

    lanes: int
    loads: int
    full_loads: int
    # Uneven windows take divisions to find, so a row of many has a table of them in scratch.
    table_entries: int

    def scratch_bytes(self, line_bytes: int) -> int:
        """An entry of the table is a position in 8 bytes and a count in 4."""
        return line_bytes + self.table_entries * (8 + 4)


@dataclass(frozen=True)
class LineBufferPlan(KernelPlan):
    """The grid counts the result's rows, and then the segments of `block` windows in one."""

    name = "line-buffer"
    reason = "the windows of a row share a line of partial results"
    spans_windows = True

    block: int
    # The elements of scratch that each line takes, and that one step of a pass over it computes.
    line_room: int
    step: int
    method: SharedGroups | SeparateWindows

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        *outer, axis = context.pooling.axes
        channels, tuning, advance = context.channels, context.tuning, axis.most_advance
        if not context.is_plain or axis.covers or not isinstance(channels, int) or channels == 0:
            return None
        method = _cheapest_method(context)
        if method is None or not advance:
            return None
        span = ((axis.most_taps or 0) - 1) * axis.dilation + 1
        assert isinstance(span, int)
        position_bytes = channels * context.lane_bytes
        # A line that fits the first-level cache is faster, unless most of it is overlap.
        wanted = max(tuning.line_bytes // position_bytes, tuning.line_spans * span)
        block = (min(wanted, tuning.most_line_bytes // position_bytes) - span) // advance + 1
        if block * advance < min(span, 2 * advance):
            return None
        if channels == 1:
            block += -block % method.lanes
        if isinstance(axis.outputs, int):
            block = max(min(block, axis.outputs), 1)
        # Whole steps of a pass read and write past the last position.
        step = context.lanes * tuning.accumulators
        room = ((block - 1) * advance + span) * channels + 2 * (advance + 1) * step
        room += -room % step
        grid = (*context.result_extents[:-1], ceil_div(axis.outputs, block))
        work = context.work(grid, method.scratch_bytes(room * context.lane_bytes), block)
        return cls(context.problem, work, context.load_plan(outer), block, room, step, method)

    @classmethod
    def pays_for(cls, context: PlanningContext) -> bool:
        *outer, axis = context.pooling.axes
        if context.channels != 1:
            return axis.overlaps and most_taps((*outer, axis)) > context.tuning.unbuffered_taps
        # With a single row, a long window is best read straight from the source.
        is_short = (axis.most_taps or math.inf) <= 2 * context.lanes
        return axis.overlaps or is_short or most_taps(outer) > 1


def _cheapest_method(context: PlanningContext) -> SharedGroups | SeparateWindows | None:
    """Costs are in loads for each register of results."""
    shared = _shared_groups(context)
    separate = _separate_windows(context) if context.channels == 1 else None
    if shared is None or context.channels != 1:
        return shared or separate
    loads = sum(map(len, (*shared.passes, shared.window))) + 2 ** (shared.halvings + 1)
    shared_cost = loads * shared.stride
    if separate is not None:
        return separate if context.lanes * (separate.loads + 2) < shared_cost else shared
    # Picking one lane in `stride` wastes the others.
    return shared if shared.stride <= context.tuning.pass_taps and shared.axis.overlaps else None


def _shared_groups(context: PlanningContext) -> SharedGroups | None:
    axis, tuning = context.pooling.axes[-1].sliding, context.tuning
    if axis is None:
        return None
    match axis.kernel, axis.stride, axis.dilation:
        case int(kernel), int(stride), int(dilation):
            pass
        case _:
            return None
    # No window's edge cuts an aligned block of this many taps, so such a block can become one tap.
    block = math.gcd(kernel, stride, tuning.registers)
    if dilation != 1 or context.channels != 1:
        block = 1
    kernel, stride = kernel // block, stride // block
    widths, passes = [1], list[tuple[Group, ...]]()
    while kernel > widths[-1] * tuning.pass_taps:
        offsets = (n * widths[-1] * dilation for n in range(tuning.group_taps))
        passes.append(tuple(Group(len(passes), offset) for offset in offsets))
        widths.append(widths[-1] * tuning.group_taps)
    window, tap = [], 0
    while tap < kernel:
        line = max(n for n, width in enumerate(widths) if width <= kernel - tap)
        if context.is_max and line < len(passes):
            # A max may count a tap twice, so one more of the widest groups covers the rest.
            line, tap = len(passes), kernel - widths[-1]
        window.append(Group(line, tap * dilation))
        tap += widths[line]
    lanes = context.lanes * (tuning.accumulators if stride == 1 else 1)
    steps = (block.bit_length() - 1, tuple(passes), tuple(window))
    return SharedGroups(axis, *steps, stride, lanes, power_of_two_from(lanes * stride))


def _separate_windows(context: PlanningContext) -> SeparateWindows | None:
    axis, tuning = context.pooling.axes[-1], context.tuning
    most = axis.most_taps
    if not most or most > context.lanes * tuning.pass_taps:
        return None
    if axis.dilation != 1 or axis.may_be_empty:
        return None
    lanes = min(max(power_of_two_from(most), tuning.accumulators), context.lanes)
    outputs = axis.outputs if isinstance(axis.outputs, int) and not axis.sliding else 0
    entries = outputs + lanes if outputs > lanes else 0
    return SeparateWindows(lanes, -(-most // lanes), axis.fewest_taps // lanes, entries)
