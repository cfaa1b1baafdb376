"""Channels first, long windows: read a window's rows as vectors, and combine the lanes last."""

from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from ...ops.elements import Element
from ...ops.sizes import Condition, Shape, Size, maximum, provably
from ...planner.kernels.long_window import LongWindowPlan
from ..arithmetic import constant, convert, lanes_of, type_of
from ..control import State, fold
from ..indexing import let
from ..window_loops import fold_in_blocks, fold_window
from .invocation import Invocation, Loads, Windows
from .lanewise import across, counting, keep, narrow


class _LaneByLane:
    """Accumulates each lane apart. A lane is *fresh* unless it lies before the window's start."""

    def __init__(self, call: Invocation) -> None:
        self.reducer, self.lanes = call.reducer, call.lanes

    def state_lanes(self, loaded: int) -> int | None:
        return loaded

    def lift(self, values: ir.Value, fresh: Condition) -> State:
        return self.reducer.lift(values, ())

    def narrowed(self, state: State, fresh: Condition = True) -> State:
        """The state of several loads as one register, without the lanes that are not fresh."""
        (kept,) = keep(fresh, state, self.reducer.identity(lanes_of(state[0])))
        return [narrow(self.reducer, kept, self.lanes)]

    def scalar(self, value: ir.Value) -> ir.Value:
        return across(self.reducer, value)


class _BytesAtOnce(_LaneByLane):
    """Adds up each load of bytes at once, as unsigned ones, and so accumulates a scalar."""

    def state_lanes(self, loaded: int) -> int | None:
        return None

    def lift(self, values: ir.Value, fresh: Condition) -> State:
        element, lanes = self.reducer.pooling.element, lanes_of(values) or 1
        zero_point = self.reducer.padding
        (values,) = keep(fresh, [values], [constant(zero_point, element, lanes)])
        unsigned = arith.xori(values, constant(element.lowest, element, lanes))
        widened = convert(unsigned, Element.U8, Element.I32)
        total = vector.reduction(type_of(Element.I32), vector.CombiningKind.ADD, widened)
        steps = arith.subi(total, constant((zero_point - element.lowest) * lanes, Element.I32))
        return [convert(steps, Element.I32, self.reducer.accumulators[0])]

    def narrowed(self, state: State, fresh: Condition = True) -> State:
        return state

    def scalar(self, value: ir.Value) -> ir.Value:
        return value


def emit(plan: LongWindowPlan, call: Invocation) -> None:
    *outer, axis = call.pooling.axes
    reducer, bulk, tail = call.reducer, plan.bulk, plan.tail
    way = _BytesAtOnce(call) if plan.sums_bytes else _LaneByLane(call)
    guarded_source = call.guarded_source(tail)

    def window(plane: Size, point: Shape) -> None:
        row = point[:-1]
        first, count = map(let, axis.taps(point[-1]))
        count = maximum(count, 0) if axis.may_be_empty else count
        bulk_loads = let(count // bulk) if bulk else 0
        rest = let(count - bulk_loads * bulk)

        def bulk_of_row(position: Shape) -> State:
            def visit(number: Size, state: State) -> State:
                offset = call.source_offset((plane, *position, first + number * bulk))
                call.prefetch(offset, bulk)
                values = call.load(call.source + offset, bulk, plane)
                return reducer.combine(state, way.lift(values, True))

            most, identity = axis.most_taps, reducer.identity(way.state_lanes(bulk))
            return fold_in_blocks(reducer, bulk_loads, most and most // bulk, identity, visit)

        def with_tail(done: Size, state: State) -> State:
            """Vectors that end where the window does, so the last one reaches back before it."""
            fresh = counting(0, tail) >= let(tail + done - rest)

            def read(position: Shape, offset: Size) -> State:
                # Behind a load of the bulk, there is always room to reach back.
                has_room = provably(bulk_loads >= 1)
                source = call.source + offset if has_room else guarded_source(offset)
                return way.lift(call.load(source, tail, plane), fresh)

            loads = Loads(plane, (first + count - done - tail,), tail, way.state_lanes(tail))
            part = call.fold(reducer, outer, row, loads, read)
            return reducer.combine(state, way.narrowed(part, fresh))

        state = reducer.identity(way.state_lanes(call.lanes))
        if bulk_loads != 0:
            state = way.narrowed(
                fold_window(reducer, outer, row, bulk_of_row, way.state_lanes(bulk))
            )
        (value,) = fold(0, rest if bulk else 1, state, with_tail, tail)
        call.store([way.scalar(value)], Windows(plane, point))

    call.each(window)
