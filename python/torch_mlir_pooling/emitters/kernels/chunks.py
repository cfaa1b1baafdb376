"""The chunks of a row in registers: loading one, shuffling along it, and storing its results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch_mlir.dialects import arith

from ...ops.axes import Axis
from ...ops.sizes import Shape, Size, all_of, flatten, maximum, minimum
from ...planner.kernels.chunks import Chunking, Run
from ..control import State, branch, repeat
from ..indexing import as_element, let
from ..reducers import LargestAndIndex, Reducer
from .invocation import Invocation, Loads, Windows
from .lanewise import counting, keep
from .maxima import LargestAndIndexInAnyOrder
from .memory import Buffer
from .registers import Registers, SideBySide, joined, shuffled


@dataclass(frozen=True)
class Chunk:
    plane: Size
    run: Run
    number: Size

    @property
    def origin(self) -> Size:
        """The source column from which the run's `columns` count."""
        return self.run.origin + (self.number - self.run.first) * self.run.advance


class ChunkedRows:
    """Made at the start of a kernel, since it takes memory on the stack."""

    def __init__(self, call: Invocation, chunking: Chunking) -> None:
        self._call, self._chunking, self._lanes = call, chunking, call.lanes
        self._axis = call.pooling.gathering_axes[-1]
        # Combines and finishes what `pooled` gives.
        self._reducer: Reducer = call.reducer
        if isinstance(call.reducer, LargestAndIndex):
            self._reducer = self._any_order = LargestAndIndexInAnyOrder(call.pooling, call.reducer)
        self._guarded = {
            run.first: call.guarded_source(run.columns[-1] + call.lanes)
            for run in chunking.runs
            if not run.stays_in_row
        }
        self._staging = [
            Buffer.on_stack(chunking.block, result.element)
            for result in call.results
            if chunking.masked
        ]

    def each(self, plane: Size, start: Size, stop: Size, body: Callable[[Chunk], None]) -> None:
        """Run `body` for the chunks with numbers from `start` to `stop`."""

        def within(run: Run, end: Size) -> None:
            first, last = maximum(start, run.first), minimum(stop, end)
            if end == run.first + 1:
                # The position of a run of one chunk folds into its code.
                branch(first < last, lambda: body(Chunk(plane, run, run.first)))
            else:
                repeat(first, last, lambda number: body(Chunk(plane, run, number)))

        runs = self._chunking.runs
        ends = [*(run.first for run in runs[1:]), self._chunking.chunks]
        for run, end in zip(runs, ends, strict=True):
            within(run, end)

    def each_backwards(self, plane: Size, body: Callable[[Chunk], None]) -> None:
        """For a `body` that stores a chunk of several rows.

        The last chunk of a masked row runs into the first of the next, so it has to come earlier.
        """
        chunks = self._chunking.chunks

        def mirrored(chunk: Chunk) -> None:
            body(replace(chunk, number=chunks - 1 - chunk.number))

        self.each(plane, 0, chunks, mirrored if self._chunking.masked else body)

    def result_columns(self, chunk: Chunk) -> range:
        return range(0, chunk.run.results, self._lanes)

    def pooled(self, chunk: Chunk, outer: Sequence[Axis], row: Shape) -> Registers:
        """Combine the taps of the window at `row` on the `outer` axes, and then along the row."""
        call, lanes, columns = self._call, self._lanes, chunk.run.columns
        reducer = SideBySide(call.pooling, call.reducer, len(columns))

        def read(position: Shape, offset: Size) -> State:
            guarded = self._guarded.get(chunk.run.first)
            source = guarded(offset) if guarded else call.source + offset
            return joined([lift(source, position, column) for column in columns])

        def lift(source: Buffer, position: Shape, column: int) -> State:
            # Until the rows are combined, an index names only the start of its row.
            along = 0 if call.pooling.has_indices else counting(chunk.origin + column, lanes)
            value = call.load(source + column, lanes, chunk.plane)
            return call.reducer.lift(value, (*position, along))

        loads = Loads(chunk.plane, (chunk.origin,), len(columns) * lanes, lanes)
        loaded = reducer.split(call.fold(reducer, outer, row, loads, read))
        if call.pooling.has_indices:
            first_row = [axis.taps(at).first for axis, at in zip(outer, row, strict=True)]
            loaded = [
                self._with_columns(state, first_row, chunk.origin + column)
                for state, column in zip(loaded, columns, strict=True)
            ]
        if self._chunking.masked:
            loaded = [self._masked(chunk, *pair) for pair in zip(loaded, columns, strict=True)]
        return shuffled(loaded, chunk.run.steps, self._reducer, lanes)

    def _with_columns(self, state: State, first_row: Sequence[Size], start: Size) -> State:
        """Complete the indices of a register whose first lane is at column `start`."""
        kind, lanes = self._reducer.accumulators[1], self._lanes
        lowest = flatten((*first_row, 0), self._call.pooling.lengths)
        # An index is still -1 if no tap beat the identity.
        rows = arith.maxsi(state[1], as_element(lowest, kind, lanes))
        columns = arith.addi(
            as_element(start, kind, lanes), as_element(counting(0, lanes), kind, lanes)
        )
        return self._any_order.adopt([state[0], arith.addi(rows, columns)])

    def _masked(self, chunk: Chunk, state: State, column: int) -> State:
        """A loaded register with the identity in the lanes that lie outside the row."""
        here, beyond = counting(column, self._lanes), column + self._lanes
        # The bounds are clamped because a lane counts in 32 bits.
        inside = all_of(
            chunk.run.origin + column >= 0 or here >= let(maximum(-chunk.origin, 0)),
            not self._axis.leaves_back
            or here < let(minimum(self._axis.length - chunk.origin, beyond)),
        )
        return keep(inside, state, self._reducer.identity(self._lanes))

    def store(self, chunk: Chunk, row: Shape, registers: Registers) -> None:
        """Finish the states of this chunk of a result row, and store them."""
        call, lanes, most = self._call, self._lanes, chunk.run.results
        start, columns = chunk.number * self._chunking.block, self.result_columns(chunk)
        offset = let(call.result_offset((chunk.plane, *row, start)))
        results = call.results_at(offset)

        def into(buffers: Sequence[Buffer]) -> None:
            for column, state in zip(columns, registers, strict=True):
                coordinates = (*row, counting(start + column, lanes))
                windows = Windows(chunk.plane, coordinates, count=min(lanes, most - column))
                call.store(state, windows, [buffer + column for buffer in buffers], self._reducer)

        def through_staging() -> None:
            # Masked stores are slow or absent on many processors.
            into(self._staging)
            for result, staged in zip(results, self._staging, strict=True):
                result.copy_from(staged, self._axis.outputs - start)

        call.prefetch_results(offset, most)
        # Whole registers may run into the next rows, as long as this call writes those later.
        room = call.result_end(chunk.plane) - offset
        branch(not self._chunking.masked or room >= most, lambda: into(results), through_staging)
