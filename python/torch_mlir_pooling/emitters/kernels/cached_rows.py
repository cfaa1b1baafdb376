"""How a source row gets into the row cache, and a result row out of it, in each layout."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...ops.axes import Axis
from ...ops.sizes import Shape, Size, all_of, ceil_div, minimum
from ...planner.kernels.chunks import Chunking
from ...planner.kernels.row_cache import ChannelGroups
from ..control import State, repeat, update_if
from ..indexing import let
from .blocks import sharing_windows
from .chunks import Chunk, ChunkedRows
from .invocation import Invocation, Loads, Windows
from .memory import Buffer
from .registers import Registers, joined


class CachedRows(NamedTuple):
    """The rows that are cached together: those of one plane and one group of channels."""

    plane: Size
    group: Size = 0


@dataclass(frozen=True)
class Piece:
    """Some registers of a cached row, and how to store their results in a given result row."""

    offsets: Sequence[Size]
    store: Callable[[Shape, Registers], None]


class ChannelsFirstRows:
    def __init__(self, call: Invocation, chunking: Chunking) -> None:
        self._rows, self._chunks = ChunkedRows(call, chunking), chunking.chunks
        self._room = chunking.block + -chunking.block % call.lanes

    def _offsets(self, chunk: Chunk) -> list[Size]:
        return [chunk.number * self._room + column for column in self._rows.result_columns(chunk)]

    def cache(self, cached: CachedRows, outer: Sequence[Axis], row: Shape, into: Buffer) -> None:
        """Pool the window at `row` of the `outer` axes along the row."""

        def save(chunk: Chunk) -> None:
            pooled = joined(self._rows.pooled(chunk, outer, row))
            for offset, value in zip(self._offsets(chunk), pooled, strict=True):
                (into + offset).store(value)

        self._rows.each(cached.plane, 0, self._chunks, save)

    def each_piece(self, cached: CachedRows, body: Callable[[Piece], None]) -> None:
        def piece(chunk: Chunk) -> None:
            body(Piece(self._offsets(chunk), functools.partial(self._rows.store, chunk)))

        self._rows.each_backwards(cached.plane, piece)


class ChannelsLastRows:
    def __init__(self, call: Invocation, groups: ChannelGroups) -> None:
        self._call, self._width, self._block = call, groups.channels, groups.block
        self._axis = call.pooling.gathering_axes[-1]

    def _first_channel(self, cached: CachedRows) -> Size:
        """The last group may go back over channels that are done."""
        return minimum(cached.group * self._width, self._call.channels - self._width)

    def cache(self, cached: CachedRows, outer: Sequence[Axis], row: Shape, into: Buffer) -> None:
        call, block, width, axis = self._call, self._block, self._width, self._axis
        reducer, channel, count = call.reducer, let(self._first_channel(cached)), len(block.windows)

        def column(at: Size) -> State:
            def read(position: Shape, offset: Size) -> State:
                value = call.load(call.source + offset, width, cached.plane, channel)
                return reducer.lift(value, (*position, at))

            loads = Loads(cached.plane, (at,), width, width, skipped=channel)
            inside = all_of(at >= 0, at < axis.length)
            return update_if(
                inside, reducer.identity(width), lambda: call.fold(reducer, outer, row, loads, read)
            )

        def save(number: Size) -> None:
            origin = let(block.origin + number * block.advance)
            combined = sharing_windows(reducer, lambda tap: column(origin + tap), width)
            for step, window in enumerate(block.windows):
                (into + (number * count + step) * width).store(combined(window)[0])

        repeat(0, ceil_div(axis.outputs, count), save)

    def each_piece(self, cached: CachedRows, body: Callable[[Piece], None]) -> None:
        call, channel = self._call, let(self._first_channel(cached))
        starts = range(0, self._width, call.lanes)

        def piece(column: Size) -> None:
            def store(row: Shape, registers: Registers) -> None:
                for start, state in zip(starts, registers, strict=True):
                    call.store(state, Windows(cached.plane, (*row, column), channel + start))

            body(Piece([column * self._width + start for start in starts], store))

        repeat(0, self._axis.outputs, piece)
