"""Channels first, rows that many windows share: pool each source row once, into a ring of slots.

A row of results then only has to combine the slots of its window's rows.
"""

from collections.abc import Callable

from ...description.axes import Sliding
from ...description.elements import Element
from ...description.sizes import Shape, Size, maximum
from ...planner.kernels.row_cache import RowCachePlan
from ..control import State, fold, repeat
from ..indexing import as_element, as_size, let
from ..window_loops import fold_unrolled, fold_window
from .chunks import Chunk, ChunkedRows
from .invocation import Invocation
from .memory import Buffer
from .registers import SideBySide, joined


def emit(plan: RowCachePlan, call: Invocation) -> None:
    *depth_axes, axis, _ = call.pooling.gathering_axes
    rows, chunks = ChunkedRows(call, plan.chunking), let(plan.chunking.chunks)
    ring = Buffer(call.scratch, rows.reducer.accumulators[0])
    fold_slots = fold_unrolled if plan.unrolls_slots else fold_window

    def slot(source_row: Size, chunk: Chunk) -> list[Buffer]:
        start = ring + (source_row % plan.slots * chunks + chunk.number) * plan.chunk_room
        return [start + column for column in rows.result_columns(chunk)]

    def result_rows(plane: Size, depth: Shape, start: Size, stop: Size) -> None:
        def each_chunk(body: Callable[[Chunk], None]) -> None:
            rows.each(plane, 0, chunks, body)

        def cache(source_row: Size) -> None:
            def save(chunk: Chunk) -> None:
                one_row = Sliding(axis.length, kernel=1)
                pooled = rows.pooled(chunk, [*depth_axes, one_row], (*depth, source_row))
                for place, value in zip(slot(source_row, chunk), joined(pooled), strict=True):
                    place.store(value)

            each_chunk(save)

        def result_row(row: Size, state: State) -> State:
            def combine(chunk: Chunk) -> None:
                def read(position: Shape) -> State:
                    return [place.load(call.lanes) for place in slot(position[0], chunk)]

                reducer = SideBySide(call.pooling, rows.reducer, len(rows.result_columns(chunk)))
                combined = fold_slots(reducer, [axis], [row], read, call.lanes)
                rows.store(chunk, (*depth, row), reducer.split(combined))

            # Neither end of a window ever moves back, so only the rows past `cached` are new.
            cached, (first, count) = as_size(state[0]), axis.taps(row)
            repeat(maximum(cached, first), first + count, cache)
            each_chunk(combine)
            return [as_element(maximum(cached, first + count), Element.I64)]

        fold(start, stop, [as_element(0, Element.I64)], result_row)

    call.each_stretch(result_rows)
