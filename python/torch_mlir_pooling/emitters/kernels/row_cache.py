"""Rows that many windows share: pool each source row once, into scratch.

The results of a band of rows then only have to combine rows of that scratch.
"""

import functools
from typing import Any

from ...ops.axes import Sliding
from ...ops.sizes import Shape, Size, maximum, minimum
from ...planner.kernels.chunks import Chunking
from ...planner.kernels.row_cache import RowCachePlan
from ..control import State, branch, repeat
from ..indexing import let
from .blocks import sharing_windows
from .cached_rows import CachedRows, ChannelsFirstRows, ChannelsLastRows, Piece
from .invocation import Invocation
from .memory import Buffer
from .registers import SideBySide


def emit(plan: RowCachePlan, call: Invocation) -> None:
    *depth_axes, axis, _ = call.pooling.gathering_axes
    way, block, count = plan.along_row, plan.block, len(plan.block.windows)
    kind: Any = ChannelsFirstRows if isinstance(way, Chunking) else ChannelsLastRows
    rows = kind(call, way)
    cache, pitch = Buffer(call.scratch, call.reducer.accumulators[0]), let(plan.pitch)

    def fill_cache(cached: CachedRows, depth: Shape, origin: Size, height: Size) -> None:
        """Cache `height` source rows from `origin` on. One outside the input is the identity."""
        first = let(minimum(maximum(-origin, 0), height))
        stop = let(maximum(minimum(axis.length - origin, height), first))
        (identity,) = call.reducer.identity(call.lanes)
        for start, end in ((0, first), (stop, height)):
            repeat(start * pitch, end * pitch, lambda at: (cache + at).store(identity), call.lanes)
        outer = [*depth_axes, Sliding(axis.length, kernel=1)]
        repeat(
            first,
            stop,
            lambda n: rows.cache(cached, outer, (*depth, origin + n), cache + n * pitch),
        )

    def result_rows(depth: Shape, number: Size, cached_from: Size, piece: Piece) -> None:
        """One piece of each row of block `number`."""

        def read(row: int) -> State:
            start = cache + (cached_from + row) * pitch
            return [(start + offset).load(call.lanes) for offset in piece.offsets]

        def from_row(step: int) -> None:
            row = number * count + step
            piece.store((*depth, row), reducer.split(combined(block.windows[step])))
            if step + 1 < count:
                is_there = axis.outputs % count == 0 or row + 1 < axis.outputs
                branch(is_there, lambda: from_row(step + 1))

        reducer = SideBySide(call.pooling, call.reducer, len(piece.offsets))
        combined = sharing_windows(reducer, read, call.lanes)
        from_row(0)

    def stretch(plane: Size, point: Shape, start: Size, stop: Size) -> None:
        groups = len(point) - len(depth_axes)
        cached, depth = CachedRows(plane, *point[:groups]), point[groups:]

        def band(first: Size) -> None:
            def whole_block(number: Size) -> None:
                cached_from = (number - first) * block.advance
                rows.each_piece(cached, functools.partial(result_rows, depth, number, cached_from))

            last = let(minimum(first + plan.band, stop))
            height = let((last - first - 1) * block.advance + block.reach)
            fill_cache(cached, depth, let(block.origin + first * block.advance), height)
            repeat(first, last, whole_block)

        repeat(start, stop, band, plan.band)

    call.each_stretch(stretch)
