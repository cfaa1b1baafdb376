"""A line of scratch that holds a segment of a row, with the rows of its windows combined."""

from collections.abc import Callable
from dataclasses import dataclass

from torch_mlir import ir

from ...ops.sizes import Shape, Size, minimum
from ...planner.kernels.line_buffer import LineBufferPlan
from ..control import State, branch, repeat
from .invocation import Invocation, Loads
from .lanewise import counting, pick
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

        def vector(at: Size, lanes: int | None) -> None:
            def read(position: Shape, offset: Size) -> State:
                return reducer.lift((call.source + offset).load(lanes), ())

            loads = Loads(segment.plane, (first,), lanes or 0, lanes, skipped=at)
            (value,) = call.fold(reducer, call.pooling.axes[:-1], segment.row, loads, read)
            (into + at).store(value)

        cover(count * call.channels, (self.plan.step, call.lanes), vector)

    def store_columns(self, segment: Segment, lanes: int, pool: Callable[[Size], ir.Value]) -> None:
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
