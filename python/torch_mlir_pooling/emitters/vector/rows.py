"""Channels first, short windows: reduce the outer axes into registers, then shuffle along the row."""

import functools

from torch_mlir.dialects import arith

from ...description.elements import Element
from ...description.pooling import Spread
from ...description.sizes import Shape, Size, all_of, flatten, minimum
from ...planner.lanes import Steps
from ..arithmetic import convert, lanes_of
from ..control import State, branch
from ..indexing import as_element, let
from ..reducers import Reducer
from ..window_loops import fold_window
from .frame import Frame
from .lanewise import counting, keep, per_lane, pick
from .memory import Buffer
from .quick import LargestAndLowestIndex


def emit(frame: Frame) -> None:
    pooling, chunking = frame.pooling, frame.plan.chunking
    assert chunking is not None
    *outer, axis = pooling.gathering_axes
    block, loaded = chunking.block, chunking.loaded
    along = LargestAndLowestIndex(pooling) if pooling.has_indices else frame.reducer.inner
    staging = [Buffer.on_stack(block, result.element) for result in frame.results]
    source_size = let(frame.source_size)

    def chunk(plane: Size, point: Shape) -> None:
        row, number = point[:-1], point[-1]
        start, written = let(number * block), frame.result_offset((plane, *row, number * block))
        count = let(minimum(block, axis.outputs - start))
        origin = let(chunking.origin + number * chunking.advance)
        taps = [other.taps(at) for other, at in zip(outer, row, strict=True)]
        lowest = frame.source_offset((plane, *(tap.first for tap in taps), origin))
        last_row = (t.first + (t.number - 1) * a.dilation for t, a in zip(taps, outer, strict=True))
        highest = frame.source_offset((plane, *last_row, origin)) + loaded

        def in_registers() -> None:
            state, trusted = frame.reducer.verdict(_reduce_outer_axes(frame, plane, row, origin))
            branch(trusted, lambda: along_the_row(state), lambda: frame.redo(written, count))

        def along_the_row(state: State) -> None:
            if pooling.has_indices:
                column = per_lane(counting(origin, loaded), loaded)
                state = [state[0], arith.addi(state[1], convert(column, Element.I32, along.accumulators[1]))]
            if not chunking.is_whole_row:
                column = counting(origin, loaded)
                inside = all_of(chunking.origin >= 0 or column >= 0, column < axis.length)
                state = keep(inside, state, along.identity(loaded))
            state = _run_steps(along, chunking.steps, state)
            store(frame.finish_along(along, state, row, start, block))

        def store(values: State) -> None:
            def partly() -> None:
                if isinstance(axis.outputs, int):
                    frame.store(written, pick(values, range(axis.outputs % block)))
                    return
                for result, value, room in zip(frame.results, values, staging, strict=True):
                    (result + written).store_some(value, count, room)

            is_full = axis.outputs % block == 0 or count >= block
            branch(is_full, lambda: frame.store(written, values), partly)

        # A load may run into the neighbouring rows, but not out of the buffer.
        inside = all_of(chunking.origin >= 0 or lowest >= 0, highest <= source_size)
        branch(inside, in_registers, lambda: frame.redo(written, count))

    frame.each(chunk)


def _reduce_outer_axes(frame: Frame, plane: Size, row: Shape, origin: Size) -> State:
    """The loaded lanes, combined over the window's rows. An index names the start of its row."""
    pooling, reducer = frame.pooling, frame.reducer
    assert frame.plan.chunking is not None
    outer, loaded = pooling.gathering_axes[:-1], frame.plan.chunking.loaded

    def read(position: Shape) -> State:
        values = (frame.source + frame.source_offset((plane, *position, origin))).load(loaded)
        if not isinstance(pooling.operation, Spread):
            return reducer.lift(values, (*position, 0))
        kind = reducer.accumulators[0]
        divisors = frame.divisors(position, origin, loaded, kind)
        return [arith.divf(convert(values, pooling.element, kind), divisors)]

    initial = None
    if pooling.has_indices:
        firsts = [axis.taps(at).first for axis, at in zip(outer, row, strict=True)]
        first_row = as_element(flatten((*firsts, 0), pooling.lengths), reducer.accumulators[1], loaded)
        initial = reducer.starting_from([reducer.inner.identity(loaded)[0], first_row])
    return fold_window(reducer, outer, row, read, loaded, initial)


def _run_steps(reducer: Reducer, steps: Steps, loaded: State) -> State:
    vectors = [loaded]
    for terms in steps:
        picked = [
            pick(vectors[step], lanes, reducer.identity(lanes_of(vectors[step][0])))
            for step, lanes in terms
        ]
        vectors.append(functools.reduce(reducer.combine, picked))
    return vectors[-1]
