"""One chunk of a row in registers: loading it, shuffling along it, and storing its results."""

import functools
from collections.abc import Callable, Sequence

from torch_mlir.dialects import arith

from ...description.axes import Axis, Sliding
from ...description.elements import Element
from ...description.sizes import Condition, Shape, Size, all_of, flatten, minimum
from ...planner.kernels.row_shuffles import Run
from ..arithmetic import convert
from ..control import State, branch
from ..indexing import as_element, let
from ..reducers import Reducer, Shares
from ..window_loops import fold_window
from .bank import Bank, Banked, joined, shuffled
from .frame import Frame
from .lanewise import counting, keep, per_lane, pick
from .memory import Buffer
from .quick import LargestAndLowestIndex, Watched


def each_chunk(frame: Frame, body: Callable[["Chunk", Shape], None]) -> None:
    """Run `body(chunk, point)` over the grid, whose last loop counts chunks."""
    chunking = frame.plan.chunking
    assert chunking is not None
    staging = [Buffer.on_stack(chunking.block, r.element) for r in frame.results if chunking.masked]

    def dispatch(runs: Sequence[Run], plane: Size, point: Shape) -> None:
        run, stop = runs[0], runs[1].first if len(runs) > 1 else frame.plan.grid[-1]
        # The position of a run of one chunk folds into its code.
        chunk = Chunk(frame, run, plane, run.first if stop == run.first + 1 else point[-1], staging)
        branch(
            len(runs) == 1 or point[-1] < stop,
            lambda: body(chunk, point[:-1]),
            lambda: dispatch(runs[1:], plane, point),
        )

    frame.each(functools.partial(dispatch, chunking.runs))


class Chunk:
    def __init__(
        self, frame: Frame, run: Run, plane: Size, number: Size, staging: Sequence[Buffer]
    ) -> None:
        assert frame.plan.chunking is not None
        self._frame, self._run, self._plane, self._staging = frame, run, plane, staging
        self._pooling, self._lanes = frame.pooling, frame.plan.lanes
        self._masked = frame.plan.chunking.masked
        self._axis = frame.pooling.gathering_axes[-1]
        self._origin = run.origin + (number - run.first) * run.advance
        self._start = number * frame.plan.chunking.block
        self._count = (
            minimum(run.results, self._axis.outputs - self._start) if self._masked else run.results
        )
        self.result_columns = range(0, run.results, self._lanes)
        # Combines what `reduce` yields.
        self.reducer: Reducer = (
            LargestAndLowestIndex(frame.pooling)
            if frame.pooling.has_indices
            else frame.reducer.inner
        )

    def reduce(
        self,
        outer: Sequence[Axis],
        row: Shape,
        then: Callable[[Bank], None],
        otherwise: Callable[[], None],
    ) -> None:
        """Reduce the windows at `row` of the `outer` axes, and along the row, for `then` to use."""

        def in_registers() -> None:
            bank, trusted = self._reduce_outer_axes(outer, row)
            branch(trusted, lambda: then(self._along_the_row(bank)), otherwise)

        branch(self._loads_stay_inside(outer, row), in_registers, otherwise)

    def _loads_stay_inside(self, outer: Sequence[Axis], row: Shape) -> Condition:
        """A load may run into the neighbouring rows, but not out of the buffer."""
        frame, run = self._frame, self._run
        # Lanes count their columns in 32 bits.
        countable = all_of(self._axis.length < 2**30, self._axis.outputs < 2**30)
        if run.stays_in_row:
            return countable
        taps = [axis.taps(at) for axis, at in zip(outer, row, strict=True)]
        firsts = [tap.first for tap in taps]
        lasts = [t.first + (t.number - 1) * a.dilation for t, a in zip(taps, outer, strict=True)]
        lowest, highest = (
            frame.source_offset((self._plane, *at, self._origin)) for at in (firsts, lasts)
        )
        end = highest + run.columns[-1] + self._lanes
        return all_of(run.origin >= 0 or lowest >= 0, end <= frame.source_size, countable)

    def _reduce_outer_axes(self, outer: Sequence[Axis], row: Shape) -> tuple[Bank, Condition]:
        """The loaded lanes, combined over the window's rows. An index names its row's start."""
        frame, pooling, lanes = self._frame, self._pooling, self._lanes
        inner = frame.reducer.inner
        banked = Banked(pooling, inner, len(self._run.columns))
        reducer = Watched(pooling, banked, lanes)

        def lift(source: Buffer, position: Shape, column: int) -> State:
            values = (source + column).load(lanes)
            if not isinstance(inner, Shares):
                return inner.lift(values, (*position, 0))
            kind = inner.accumulators[0]
            divisors = frame.divisors(position, self._origin + column, lanes, kind)
            return inner.divided(values, divisors)

        def read(position: Shape) -> State:
            source = frame.source + frame.source_offset((self._plane, *position, self._origin))
            frame.prefetch(source, len(self._run.columns) * lanes)
            bank = [lift(source, position, column) for column in self._run.columns]
            return reducer.watching(joined(bank), [state[0] for state in bank])

        initial = None
        if pooling.has_indices:
            firsts = [axis.taps(at).first for axis, at in zip(outer, row, strict=True)]
            first_row = as_element(
                flatten((*firsts, 0), pooling.lengths), inner.accumulators[1], lanes
            )
            initial = reducer.starting_from(
                [inner.identity(lanes)[0], first_row] * banked.registers
            )
        state, trusted = reducer.verdict(fold_window(reducer, outer, row, read, lanes, initial))
        return banked.split(state), trusted

    def _along_the_row(self, loaded: Bank) -> Bank:
        placed = list(map(self._placed, loaded, self._run.columns))
        return shuffled(placed, self._run.steps, self.reducer, self._lanes)

    def _placed(self, state: State, column: int) -> State:
        """A loaded register with its columns in its indices, and nothing from outside the row."""
        lanes, axis, origin = self._lanes, self._axis, self._origin
        if self._pooling.has_indices:
            columns = per_lane(counting(origin + column, lanes), lanes)
            state = [
                state[0],
                arith.addi(state[1], convert(columns, Element.I32, self.reducer.accumulators[1])),
            ]
        if not self._masked:
            return state
        here = counting(column, lanes)
        inside = all_of(
            self._run.origin + column >= 0 or here >= let(-origin),
            (isinstance(axis, Sliding) and not axis.leaves_back)
            or here < let(axis.length - origin),
        )
        return keep(inside, state, self.reducer.identity(lanes))

    def _written(self, row: Shape) -> Size:
        return self._frame.result_offset((self._plane, *row, self._start))

    def redo(self, row: Shape) -> None:
        self._frame.redo(self._written(row), self._count)

    def store(self, row: Shape, bank: Bank) -> None:
        """Finish the states of this chunk of a result row, and store them."""
        frame, lanes, most = self._frame, self._lanes, self._run.results
        results = [result + self._written(row) for result in frame.results]
        finished = [
            frame.finish_along(self.reducer, state, row, self._start + column, lanes)
            for column, state in zip(self.result_columns, bank, strict=True)
        ]

        def into(buffers: Sequence[Buffer]) -> None:
            for column, values in zip(self.result_columns, finished, strict=True):
                for buffer, value in zip(
                    buffers, pick(values, range(min(lanes, most - column))), strict=True
                ):
                    (buffer + column).store(value)

        def through_staging() -> None:
            # Masked stores are slow or absent on many CPUs.
            into(self._staging)
            for result, staged in zip(results, self._staging, strict=True):
                result.copy_from(staged, self._count)

        branch(self._count >= most, lambda: into(results), through_staging)
