"""A line of scratch that holds a segment of a row, with the rows of its windows combined."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from torch_mlir import ir

from ...ops.epilogue import operands_of
from ...ops.sizes import Shape, Size, minimum
from ...planner.kernels.line_buffer import LineBufferPlan
from ..control import State, branch, repeat
from .invocation import Invocation, Loads, Windows
from .lanewise import counting
from .memory import Buffer, cover


@dataclass(frozen=True)
class Segment:
    """The `count` windows from `start` on, in one row of the result."""

    plane: Size
    row: Shape
    start: Size
    count: Size


class Line:
    """Made at the start of a kernel, since it takes memory on the stack."""

    def __init__(self, plan: LineBufferPlan, call: Invocation) -> None:
        self.plan, self.call = plan, call
        self.values = Buffer(call.scratch, call.reducer.accumulators[0])
        self._staging = Buffer.on_stack(plan.step, call.results[0].element)

    def fill(self, segment: Segment, into: Buffer, first: Size, count: Size) -> None:
        """Combine the segment's rows, for the `count` source columns from `first` on."""
        call, reducer = self.call, self.call.reducer

        def vector(position: Size, at: Size, lanes: int | None) -> None:
            def read(tap: Shape, offset: Size) -> State:
                return reducer.lift(call.load(call.source + offset, lanes, segment.plane, at), ())

            loads = Loads(segment.plane, (first + position,), lanes or 0, lanes, skipped=at)
            (value,) = call.fold(reducer, call.pooling.axes[:-1], segment.row, loads, read)
            (into + (position * call.channels + at)).store(value)

        def stretch(position: Size, length: Size = 1) -> None:
            cover(length * call.channels, widths, functools.partial(vector, position))

        widths = self.plan.step, call.lanes
        # A vector may run on into the next position, unless it has to know its channels.
        if call.problem.planes_per_feature is None and operands_of(call.pooling.prologue):
            repeat(0, count, stretch)
        else:
            stretch(0, count)

    def store_columns(self, segment: Segment, lanes: int, pool: Callable[[Size], ir.Value]) -> None:
        """Channels first: `pool(n)` gives the `lanes` windows from the segment's n-th on."""
        call = self.call

        def vector(number: Size) -> None:
            state, start = [pool(number)], segment.start + number
            windows = Windows(segment.plane, (*segment.row, counting(start, lanes)))
            offset = call.result_offset((segment.plane, *segment.row, start))
            results, wanted = call.results_at(offset), minimum(segment.count - number, lanes)

            def through_staging() -> None:
                call.store(state, windows, [self._staging])
                results[0].copy_from(self._staging, wanted)

            if isinstance(wanted, int):
                call.store(state, replace(windows, count=wanted), results)
            else:
                # A vector may run into later windows, as long as this call writes those too.
                fits = offset + lanes <= call.result_end(segment.plane)
                branch(fits, lambda: call.store(state, windows, results), through_staging)

        repeat(0, segment.count, vector, lanes)
