"""Channels first, short windows: reduce the outer axes, then shuffle along the row."""

from ...description.sizes import Shape
from .chunks import Chunk, each_chunk
from .frame import Frame


def emit(frame: Frame) -> None:
    outer = frame.pooling.gathering_axes[:-1]

    def whole_window(chunk: Chunk, row: Shape) -> None:
        chunk.reduce(outer, row, lambda bank: chunk.store(row, bank), lambda: chunk.redo(row))

    each_chunk(frame, whole_window)
