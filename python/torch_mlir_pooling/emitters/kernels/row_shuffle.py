"""Channels first, short windows: combine a window's rows, then shuffle along the row."""

from ...ops.sizes import Shape, Size
from ...planner.kernels.row_shuffle import RowShufflePlan
from .chunks import Chunk, ChunkedRows
from .invocation import Invocation


def emit(plan: RowShufflePlan, call: Invocation) -> None:
    rows, outer = ChunkedRows(call, plan.chunking), call.pooling.gathering_axes[:-1]

    def result_row(plane: Size, row: Shape, start: Size, stop: Size) -> None:
        def windows(chunk: Chunk) -> None:
            rows.store(chunk, row, rows.pooled(chunk, outer, row))

        rows.each(plane, start, stop, windows)

    call.each_stretch(result_row)
