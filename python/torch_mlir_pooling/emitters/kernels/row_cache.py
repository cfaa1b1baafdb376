"""Channels first, rows that many windows share: pool each source row once, into scratch.

The results of a band of rows then only have to combine rows of that scratch.
"""

import functools
from collections.abc import Callable

from ...description.axes import Sliding
from ...description.sizes import Shape, Size, maximum, minimum
from ...planner.kernels.row_cache import RowCachePlan, Window
from ..control import State, branch, repeat
from ..indexing import let
from ..reducers import Reducer
from .chunks import Chunk, ChunkedRows
from .invocation import Invocation
from .memory import Buffer
from .registers import SideBySide, joined


def emit(plan: RowCachePlan, call: Invocation) -> None:
    *depth_axes, axis, _ = call.pooling.gathering_axes
    rows, chunks, block = ChunkedRows(call, plan.chunking), let(plan.chunking.chunks), plan.block
    cache = Buffer(call.scratch, rows.reducer.accumulators[0])
    pitch, count = let(chunks * plan.chunk_room), len(block.windows)

    def places(cached_row: Size, chunk: Chunk) -> list[Buffer]:
        start = cache + (cached_row * pitch + chunk.number * plan.chunk_room)
        return [start + column for column in rows.result_columns(chunk)]

    def fill_cache(plane: Size, depth: Shape, origin: Size, height: Size) -> None:
        """Cache `height` source rows from `origin` on. One outside the input is the identity."""

        def save(row: Size, chunk: Chunk) -> None:
            one_row = Sliding(axis.length, kernel=1)
            pooled = rows.pooled(chunk, [*depth_axes, one_row], (*depth, origin + row))
            for place, value in zip(places(row, chunk), joined(pooled), strict=True):
                place.store(value)

        first = let(minimum(maximum(-origin, 0), height))
        stop = let(maximum(minimum(axis.length - origin, height), first))
        (identity,) = rows.reducer.identity(call.lanes)
        for start, end in ((0, first), (stop, height)):
            repeat(start * pitch, end * pitch, lambda at: (cache + at).store(identity), call.lanes)
        repeat(first, stop, lambda row: rows.each(plane, 0, chunks, functools.partial(save, row)))

    def result_rows(depth: Shape, number: Size, cached_from: Size, chunk: Chunk) -> None:
        """One chunk of each row of block `number`."""
        reducer = SideBySide(call.pooling, rows.reducer, len(rows.result_columns(chunk)))
        combined = _shared_windows(
            reducer,
            lambda row: [place.load(call.lanes) for place in places(cached_from + row, chunk)],
            call.lanes,
        )

        def from_row(step: int) -> None:
            row = number * count + step
            rows.store(chunk, (*depth, row), reducer.split(combined(block.windows[step])))
            if step + 1 < count:
                is_there = axis.outputs % count == 0 or row + 1 < axis.outputs
                branch(is_there, lambda: from_row(step + 1))

        from_row(0)

    def stretch(plane: Size, depth: Shape, start: Size, stop: Size) -> None:
        def band(first: Size) -> None:
            def each_chunk(number: Size) -> None:
                body = functools.partial(
                    result_rows, depth, number, (number - first) * block.advance
                )
                rows.each_backwards(plane, body)

            last = let(minimum(first + plan.band, stop))
            height = let((last - first - 1) * block.advance + block.height)
            fill_cache(plane, depth, let(block.origin + first * block.advance), height)
            repeat(first, last, each_chunk)

        repeat(start, stop, band, plan.band)

    call.each_stretch(stretch)


def _shared_windows(
    reducer: Reducer, read: Callable[[int], State], lanes: int
) -> Callable[[Window], State]:
    """A function that combines a window's rows, and reuses what earlier windows combined."""
    row = functools.cache(read)

    @functools.cache
    def back_to(first: int, pivot: int) -> State:
        is_last = first + 1 == pivot
        return row(first) if is_last else reducer.combine(row(first), back_to(first + 1, pivot))

    @functools.cache
    def on_to(pivot: int, stop: int) -> State:
        is_last = pivot + 1 == stop
        return row(pivot) if is_last else reducer.combine(on_to(pivot, stop - 1), row(stop - 1))

    def combined(window: Window) -> State:
        first, pivot, stop = window
        if first == stop:
            return reducer.identity(lanes)
        before = back_to(first, pivot)
        return before if pivot == stop else reducer.combine(before, on_to(pivot, stop))

    return combined
