"""Channels first, long windows: read each row of a window as vectors, and combine the lanes last."""

from ...description.sizes import Shape, Size, all_of, ceil_div, maximum
from ..control import State, branch, fold
from ..indexing import let
from ..window_loops import fold_in_blocks, fold_window
from .frame import Frame
from .lanewise import across, counting, keep, narrow

# Enough independent accumulators to hide the latency of an addition.
_REGISTERS = 4


def emit(frame: Frame) -> None:
    reducer, lanes = frame.reducer, frame.plan.lanes
    *outer, axis = frame.pooling.axes
    wide, most = lanes * _REGISTERS, axis.most_taps
    is_short = most is not None and most <= wide
    tail_lanes = max(lanes, 1 << (most - 1).bit_length()) if most is not None and is_short else lanes

    def narrowed(state: State) -> State:
        return [narrow(reducer.inner, state[0], lanes), *state[1:]]

    def window(plane: Size, point: Shape) -> None:
        row = point[:-1]
        first, count = map(let, axis.taps(point[-1]))
        count = maximum(count, 0) if axis.may_be_empty else count
        whole = 0 if is_short else let(count // wide)
        rest = let(count - whole * wide)
        written = frame.result_offset((plane, *point))

        def read(position: Shape, column: Size, width: int) -> State:
            offset = frame.source_offset((plane, *position, column))
            return reducer.lift((frame.source + offset).load(width), ())

        def bulk(position: Shape) -> State:
            return fold_in_blocks(
                reducer,
                whole,
                most and most // wide,
                reducer.identity(wide),
                lambda n, state: reducer.combine(state, read(position, first + n * wide, wide)),
            )

        def tail(done: Size, state: State) -> State:
            """Vectors that end where the window does, so the last one reaches back before it."""
            column = first + count - done - tail_lanes
            part = fold_window(reducer, outer, row, lambda at: read(at, column, tail_lanes), tail_lanes)
            is_fresh = counting(-done, tail_lanes) >= tail_lanes - rest
            fresh = keep(is_fresh, part[:1], reducer.inner.identity(tail_lanes))
            return reducer.combine(state, narrowed([*fresh, *part[1:]]))

        def in_registers() -> None:
            state = reducer.identity(lanes)
            if whole != 0:
                state = narrowed(fold_window(reducer, outer, row, bulk, wide))
            state = fold(0, 1 if is_short else rest, state, tail, tail_lanes)
            (value,), trusted = reducer.verdict(state)
            results = reducer.inner.finish([across(reducer.inner, value)], point)
            branch(trusted, lambda: frame.store(written, results), lambda: frame.redo(written, 1))

        firsts = (other.taps(at).first for other, at in zip(outer, row, strict=True))
        start = frame.source_offset((plane, *firsts, first))
        nonempty = not axis.may_be_empty or count > 0
        inside = all_of(nonempty, start + count >= ceil_div(rest, tail_lanes) * tail_lanes)
        branch(inside, in_registers, lambda: frame.redo(written, 1))

    frame.each(window)
