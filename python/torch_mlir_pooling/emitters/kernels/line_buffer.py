"""Combine a window's rows into a line of scratch, and then pool along that line."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch_mlir import ir

from ...description.sizes import Shape, Size, ceil_div, maximum, minimum
from ...planner.kernels.line_buffer import Group, LineBufferPlan, SeparateWindows, SharedGroups
from ..control import State, branch, repeat
from ..indexing import let
from .invocation import Invocation
from .lanewise import combine_all, combine_neighbours, counting, keep, pick
from .memory import Buffer, cover


@dataclass(frozen=True)
class _Segment:
    """The `count` windows from `start` on, in one row of the result."""

    plane: Size
    row: Shape
    start: Size
    count: Size


def emit(plan: LineBufferPlan, call: Invocation) -> None:
    line, method, outputs = _Line(plan, call), plan.method, call.pooling.outputs[-1]

    def segment(plane: Size, point: Shape) -> None:
        start = let(point[-1] * plan.block)
        count = outputs if plan.work.grid[-1] == 1 else let(minimum(plan.block, outputs - start))
        here = _Segment(plane, point[:-1], start, count)
        if isinstance(method, SharedGroups):
            _pool_in_groups(line, here, method)
        else:
            _pool_separately(line, here, method)

    call.each(segment)


class _Line:
    def __init__(self, plan: LineBufferPlan, call: Invocation) -> None:
        self.plan, self.call = plan, call
        self.values = Buffer(call.scratch, call.reducer.accumulators[0])
        self._staging = Buffer.on_stack(plan.step, call.results[0].element)

    def fill(self, segment: _Segment, into: Buffer, first: Size, count: Size) -> None:
        """Combine the segment's rows, for the `count` source columns from `first` on."""
        call, reducer = self.call, self.call.reducer

        def vector(at: Size, lanes: int | None) -> None:
            def read(position: Shape) -> State:
                offset = call.source_offset((segment.plane, *position, first)) + at
                call.prefetch(offset, lanes or 0)
                return reducer.lift((call.source + offset).load(lanes), ())

            (value,) = call.fold(reducer, call.pooling.axes[:-1], segment.row, read, lanes)
            (into + at).store(value)

        cover(count * call.channels, (self.plan.step, call.lanes), vector)

    def store_columns(
        self, segment: _Segment, lanes: int, pool: Callable[[Size], ir.Value]
    ) -> None:
        """Channels first: `pool(n)` gives the `lanes` windows from the segment's n-th on."""
        call = self.call

        def vector(number: Size) -> None:
            point = (*segment.row, counting(segment.start + number, lanes))
            (values,) = call.reducer.finish([pool(number)], point)
            offset = call.result_offset((segment.plane, *segment.row, segment.start + number))
            result, wanted = call.results[0] + offset, minimum(segment.count - number, lanes)

            def through_staging() -> None:
                self._staging.store(values)
                result.copy_from(self._staging, wanted)

            if isinstance(wanted, int):
                result.store(pick([values], range(wanted))[0])
            else:
                # A vector may run into later windows, as long as this call writes those too.
                fits = offset + lanes <= call.result_end(segment.plane)
                branch(fits, lambda: result.store(values), through_staging)

        repeat(0, segment.count, vector, lanes)


def _pool_in_groups(line: _Line, segment: _Segment, method: SharedGroups) -> None:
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
            written = call.result_offset((segment.plane, *point)) + channel
            call.store(written, reducer.finish([value], point))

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


def _pool_separately(line: _Line, segment: _Segment, method: SeparateWindows) -> None:
    reducer, axis, lanes = line.call.reducer, line.call.pooling.axes[-1], method.lanes
    last = let(segment.start + segment.count - 1)
    origin = let(axis.taps(segment.start).first)

    def window(output: Size) -> ir.Value:
        first, count = map(let, axis.taps(output))
        parts = []
        for number in range(method.loads):
            values = (line.values + (first - origin + number * lanes)).load(lanes)
            inside = number < method.full_loads or counting(number * lanes, lanes) < count
            parts += keep(inside, [values], reducer.identity(lanes))
        return combine_all(reducer, parts)

    def windows(number: Size) -> ir.Value:
        outputs = [let(minimum(segment.start + number + lane, last)) for lane in range(lanes)]
        return combine_neighbours(reducer, list(map(window, outputs)))

    line.fill(segment, line.values, origin, let(sum(axis.taps(last)) - origin))
    line.store_columns(segment, lanes, windows)
