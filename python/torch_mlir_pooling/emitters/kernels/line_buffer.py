"""Combine a window's rows into a line of scratch, and then pool along that line."""

import functools
from collections.abc import Callable, Sequence

from torch_mlir import ir

from ...ops.axes import Taps
from ...ops.elements import Element
from ...ops.sizes import Shape, Size, ceil_div, maximum, minimum
from ...planner.kernels.line_buffer import Group, LineBufferPlan, SeparateWindows, SharedGroups
from ..control import repeat
from ..indexing import as_element, as_size, let
from .invocation import Invocation, Windows
from .lanewise import combine_all, combine_neighbours, counting, keep, pick
from .line import Line, Segment
from .memory import Buffer, cover


def emit(plan: LineBufferPlan, call: Invocation) -> None:
    line, method, outputs = Line(plan, call), plan.method, call.pooling.outputs[-1]
    if isinstance(method, SharedGroups):
        pool = functools.partial(_pool_in_groups, line, method)
    else:
        pool = functools.partial(_pool_separately, line, method, _window_finder(line, method))

    def segment(plane: Size, point: Shape) -> None:
        start = let(point[-1] * plan.block)
        count = outputs if plan.work.grid[-1] == 1 else let(minimum(plan.block, outputs - start))
        pool(Segment(plane, point[:-1], start, count))

    call.each(segment)


def _pool_in_groups(line: Line, method: SharedGroups, segment: Segment) -> None:
    call, axis, step = line.call, method.axis, line.plan.step
    reducer, lanes, channels = call.reducer, call.lanes, call.channels
    lines = [line.values + number * line.plan.line_room for number in range(len(method.passes) + 1)]

    def combined(groups: Sequence[Group], at: Size, width: int | None) -> ir.Value:
        places = [lines[group.line] + (at + group.offset * channels) for group in groups]
        return combine_all(reducer, [place.load(width) for place in places])

    def halve(at: Size) -> None:
        starts = range(0, lanes << method.halvings, lanes)
        parts = [(lines[0] + (at * len(starts) + start)).load(lanes) for start in starts]
        (lines[0] + at).store(combine_neighbours(reducer, parts))

    def next_line(number: int, groups: Sequence[Group], positions: Size) -> None:
        def vector(at: Size) -> None:
            (lines[number] + at).store(combined(groups, at, step))

        repeat(0, positions * channels, vector, step)

    def by_channels(number: Size) -> None:
        point = (*segment.row, segment.start + number)

        def vector(channel: Size, width: int | None) -> None:
            value = combined(method.window, number * method.stride * channels + channel, width)
            call.store([value], Windows(segment.plane, point, channel))

        cover(channels, (step, lanes), vector)

    def by_columns(number: Size) -> ir.Value:
        dense = combined(method.window, number * method.stride, method.loaded_lanes)
        return pick([dense], range(0, method.lanes * method.stride, method.stride))[0]

    # The line holds the identity where the windows reach past the input.
    origin = let(axis.start(segment.start))
    positions = let((segment.count - 1) * axis.stride + axis.span)
    before = let(minimum(maximum(-origin, 0), positions))
    stop = let(maximum(minimum(axis.length - origin, positions), before))
    for start, count in ((0, before), (stop, positions - stop)):
        (lines[0] + start * channels).fill(count * channels, reducer.identity()[0], [lanes])
    line.fill(segment, lines[0] + before * channels, origin + before, stop - before)

    if method.halvings:
        positions = let(ceil_div(positions, 1 << method.halvings))
        repeat(0, positions, halve, lanes)
    for number, groups in enumerate(method.passes, 1):
        positions -= groups[-1].offset
        next_line(number, groups, positions)
    if channels == 1:
        line.store_columns(segment, method.lanes, by_columns)
    else:
        repeat(0, segment.count, by_channels)


def _window_finder(line: Line, method: SeparateWindows) -> Callable[[Size], Taps]:
    """The taps of a window by its number. Past the end of the row, the last window repeats."""
    axis = line.call.pooling.axes[-1]

    def computed(output: Size) -> Taps:
        return axis.taps(let(minimum(output, axis.outputs - 1)))

    if not method.table_entries:
        return computed
    firsts = Buffer((line.values + line.plan.line_room).pointer, Element.I64)
    counts = Buffer((firsts + method.table_entries).pointer, Element.I32)

    def write(output: Size) -> None:
        for table, entry in zip((firsts, counts), computed(output), strict=True):
            (table + output).store(as_element(entry, table.element))

    repeat(0, method.table_entries, write)
    return lambda output: Taps(*(as_size((table + output).load()) for table in (firsts, counts)))


def _pool_separately(
    line: Line, method: SeparateWindows, taps: Callable[[Size], Taps], segment: Segment
) -> None:
    reducer, lanes = line.call.reducer, method.lanes
    origin = let(taps(segment.start).first)

    def window(output: Size) -> ir.Value:
        first, count = map(let, taps(output))
        parts: list[ir.Value] = []
        for number in range(method.loads):
            values = (line.values + (first - origin + number * lanes)).load(lanes)
            inside = number < method.full_loads or counting(number * lanes, lanes) < count
            parts += keep(inside, [values], reducer.identity(lanes))
        return combine_all(reducer, parts)

    def windows(number: Size) -> ir.Value:
        parts = [window(segment.start + number + lane) for lane in range(lanes)]
        return combine_neighbours(reducer, parts)

    last = taps(segment.start + segment.count - 1)
    line.fill(segment, line.values, origin, let(last.first + last.number - origin))
    line.store_columns(segment, lanes, windows)
