"""Channels first, long windows: read a window's rows as vectors, and combine the lanes last."""

from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from ...description.elements import Element
from ...description.sizes import Condition, Shape, Size, all_of, ceil_div, maximum
from ..arithmetic import constant, convert, lanes_of, type_of
from ..control import State, branch, fold
from ..indexing import let
from ..reducers import QuantizedMean
from ..window_loops import fold_in_blocks, fold_window
from .frame import Frame
from .lanewise import across, counting, keep, narrow
from .memory import Buffer

# Enough independent accumulators to hide the latency of an addition.
_REGISTERS = 4


class _InLanes:
    """Accumulates lane by lane. `wide` and `tail` are the lanes of the two kinds of load."""

    def __init__(self, frame: Frame) -> None:
        self.reducer, self.lanes = frame.reducer, frame.plan.lanes
        self.wide, self.tail = self.lanes * _REGISTERS, self.lanes

    def state_lanes(self, loaded: int) -> int | None:
        return loaded

    def lift(self, values: ir.Value, fresh: Condition) -> State:
        return self.reducer.lift(values, ())

    def narrowed(self, state: State, fresh: Condition = True) -> State:
        """The state of several loads as one register, without the lanes that are not `fresh`."""
        kept = keep(fresh, state[:1], self.reducer.inner.identity(lanes_of(state[0])))
        return [narrow(self.reducer.inner, kept[0], self.lanes), *state[1:]]

    def scalar(self, value: ir.Value) -> ir.Value:
        return across(self.reducer.inner, value)


class _InBytes(_InLanes):
    """Adds up each load of unsigned bytes at once, for which CPUs have an instruction."""

    def __init__(self, frame: Frame) -> None:
        super().__init__(frame)
        self.wide, self.tail = 256, 64

    def state_lanes(self, loaded: int) -> int | None:
        return None

    def lift(self, values: ir.Value, fresh: Condition) -> State:
        element, lanes = self.reducer.pooling.element, lanes_of(values) or 1
        zero_point = self.reducer.inner.padding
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


def emit(frame: Frame) -> None:
    reducer = frame.reducer
    *outer, axis = frame.pooling.axes
    most = axis.most_taps
    sums_bytes = isinstance(reducer.inner, QuantizedMean) and (axis.covers or (most or 0) > 32)
    way = _InBytes(frame) if sums_bytes else _InLanes(frame)
    wide, tail_lanes = way.wide, way.tail
    is_short = most is not None and most <= wide
    if most is not None and is_short:
        tail_lanes = max(tail_lanes, 1 << (most - 1).bit_length())

    def window(plane: Size, point: Shape) -> None:
        row = point[:-1]
        first, count = map(let, axis.taps(point[-1]))
        count = maximum(count, 0) if axis.may_be_empty else count
        whole = 0 if is_short else let(count // wide)
        rest = let(count - whole * wide)
        written = frame.result_offset((plane, *point))

        def source(position: Shape, column: Size) -> Buffer:
            return frame.source + frame.source_offset((plane, *position, column))

        def bulk(position: Shape) -> State:
            def visit(number: Size, state: State) -> State:
                values = source(position, first + number * wide)
                frame.prefetch(values, wide)
                return reducer.combine(state, way.lift(values.load(wide), True))

            identity = reducer.identity(way.state_lanes(wide))
            return fold_in_blocks(reducer, whole, most and most // wide, identity, visit)

        def tail(done: Size, state: State) -> State:
            """Vectors that end where the window does, so the last one reaches back before it."""
            column = first + count - done - tail_lanes
            fresh = counting(0, tail_lanes) >= let(tail_lanes + done - rest)

            def read(position: Shape) -> State:
                values = source(position, column)
                frame.prefetch(values, tail_lanes)
                return way.lift(values.load(tail_lanes), fresh)

            part = fold_window(reducer, outer, row, read, way.state_lanes(tail_lanes))
            return reducer.combine(state, way.narrowed(part, fresh))

        def in_registers() -> None:
            state = reducer.identity(way.state_lanes(way.lanes))
            if whole != 0:
                state = way.narrowed(fold_window(reducer, outer, row, bulk, way.state_lanes(wide)))
            state = fold(0, 1 if is_short else rest, state, tail, tail_lanes)
            (value,), trusted = reducer.verdict(state)
            results = reducer.inner.finish([way.scalar(value)], point)
            branch(trusted, lambda: frame.store(written, results), lambda: frame.redo(written, 1))

        firsts = (other.taps(at).first for other, at in zip(outer, row, strict=True))
        end = frame.source_offset((plane, *firsts, first + count))
        reach = tail_lanes if is_short else ceil_div(rest, tail_lanes) * tail_lanes
        inside = all_of(not axis.may_be_empty or count > 0, end >= reach)
        branch(inside, in_registers, lambda: frame.redo(written, 1))

    frame.each(window)
