"""Channels first, short windows: reduce the outer axes into registers, then shuffle along the row."""

import functools
from collections.abc import Sequence

from torch_mlir.dialects import arith

from ...description.axes import Sliding
from ...description.elements import Element
from ...description.pooling import Spread
from ...description.sizes import Condition, Shape, Size, all_of, flatten, minimum
from ...planner.lanes import Run, Steps, Term
from ..arithmetic import convert
from ..control import State, branch
from ..indexing import as_element, let
from ..reducers import Reducer
from ..window_loops import fold_window
from .bank import Bank, Banked, gather_register, joined
from .frame import Frame
from .lanewise import counting, keep, per_lane, pick
from .memory import Buffer
from .quick import LargestAndLowestIndex, Watched


def emit(frame: Frame) -> None:
    chunking = frame.plan.chunking
    assert chunking is not None
    staging = [Buffer.on_stack(chunking.block, r.element) for r in frame.results if chunking.masked]

    def chunk(plane: Size, point: Shape) -> None:
        def dispatch(runs: Sequence[Run]) -> None:
            is_mine = len(runs) == 1 or point[-1] < runs[1].first
            number = runs[0].first if _is_single(runs, frame.plan.grid[-1]) else point[-1]
            emit_chunk = _Chunk(frame, runs[0], plane, point[:-1], number, staging).emit
            branch(is_mine, emit_chunk, lambda: dispatch(runs[1:]))

        dispatch(chunking.runs)

    frame.each(chunk)


def _is_single(runs: Sequence[Run], chunks: Size) -> bool:
    """Whether the first of `runs` is one chunk, whose position then folds into its code."""
    return (runs[1].first if len(runs) > 1 else chunks) == runs[0].first + 1


class _Chunk:
    def __init__(
        self, frame: Frame, run: Run, plane: Size, row: Shape, number: Size, staging: Sequence[Buffer]
    ) -> None:
        assert frame.plan.chunking is not None
        self.frame, self.run, self.plane, self.row, self.staging = frame, run, plane, row, staging
        self.pooling, self.lanes, self.masked = frame.pooling, frame.plan.lanes, frame.plan.chunking.masked
        *self.outer, self.axis = self.pooling.gathering_axes
        self.start = number * frame.plan.chunking.block
        self.origin = run.origin + (number - run.first) * run.advance
        self.count = minimum(run.results, self.axis.outputs - self.start) if self.masked else run.results
        self.written = frame.result_offset((plane, *row, self.start))
        self.columns = range(0, run.loaded, self.lanes)
        self.along = LargestAndLowestIndex(self.pooling) if self.pooling.has_indices else frame.reducer.inner

    def emit(self) -> None:
        def redo() -> None:
            self.frame.redo(self.written, self.count)

        def in_registers() -> None:
            bank, trusted = self._reduce_outer_axes()
            branch(trusted, lambda: self._store(self._along_the_row(bank)), redo)

        branch(self._loads_stay_inside(), in_registers, redo)

    def _loads_stay_inside(self) -> Condition:
        """A load may run into the neighbouring rows, but not out of the buffer."""
        frame, run = self.frame, self.run
        if not self.masked and run.origin + run.loaded <= self.axis.length and isinstance(self.origin, int):
            return True
        taps = [axis.taps(at) for axis, at in zip(self.outer, self.row, strict=True)]
        firsts = [tap.first for tap in taps]
        lasts = [t.first + (t.number - 1) * a.dilation for t, a in zip(taps, self.outer, strict=True)]
        lowest, highest = (frame.source_offset((self.plane, *at, self.origin)) for at in (firsts, lasts))
        # Lanes count their columns in 32 bits.
        countable = self.axis.length < 2**30
        return all_of(run.origin >= 0 or lowest >= 0, highest + run.loaded <= frame.source_size, countable)

    def _reduce_outer_axes(self) -> tuple[Bank, Condition]:
        """The loaded lanes, combined over the window's rows. An index names the start of its row."""
        frame, pooling, lanes, inner = self.frame, self.pooling, self.lanes, self.frame.reducer.inner
        banked = Banked(pooling, inner, len(self.columns))
        reducer = Watched(pooling, banked, lanes)

        def lift(source: Buffer, position: Shape, column: int) -> State:
            values = (source + column).load(lanes)
            if not isinstance(pooling.operation, Spread):
                return inner.lift(values, (*position, 0))
            kind = inner.accumulators[0]
            divisors = frame.divisors(position, self.origin + column, lanes, kind)
            return [arith.divf(convert(values, pooling.element, kind), divisors)]

        def read(position: Shape) -> State:
            source = frame.source + frame.source_offset((self.plane, *position, self.origin))
            frame.prefetch(source, self.run.loaded)
            bank = [lift(source, position, column) for column in self.columns]
            return reducer.watching(joined(bank), [state[0] for state in bank])

        initial = None
        if pooling.has_indices:
            firsts = [axis.taps(at).first for axis, at in zip(self.outer, self.row, strict=True)]
            first_row = as_element(flatten((*firsts, 0), pooling.lengths), inner.accumulators[1], lanes)
            initial = reducer.starting_from([inner.identity(lanes)[0], first_row] * banked.registers)
        state, trusted = reducer.verdict(fold_window(reducer, self.outer, self.row, read, lanes, initial))
        return banked.split(state), trusted

    def _along_the_row(self, loaded: Bank) -> Bank:
        bank = _run_steps(self.along, self.run.steps, list(map(self._placed, loaded, self.columns)), self.lanes)
        return [
            self.frame.finish_along(self.along, state, self.row, self.start + n * self.lanes, self.lanes)
            for n, state in enumerate(bank)
        ]

    def _placed(self, state: State, column: int) -> State:
        """A loaded register with its columns in its indices, and nothing from outside the row."""
        lanes, axis = self.lanes, self.axis
        if self.pooling.has_indices:
            columns = per_lane(counting(self.origin + column, lanes), lanes)
            state = [state[0], arith.addi(state[1], convert(columns, Element.I32, self.along.accumulators[1]))]
        if not self.masked:
            return state
        here = counting(column, lanes)
        inside = all_of(
            self.run.origin + column >= 0 or here >= let(-self.origin),
            (isinstance(axis, Sliding) and not axis.leaves_back) or here < let(axis.length - self.origin),
        )
        return keep(inside, state, self.along.identity(lanes))

    def _store(self, bank: Bank) -> None:
        def into(buffers: Sequence[Buffer]) -> None:
            for column, state in zip(range(0, self.run.results, self.lanes), bank, strict=True):
                values = pick(state, range(min(self.lanes, self.run.results - column)))
                for buffer, value in zip(buffers, values, strict=True):
                    (buffer + column).store(value)

        def through_staging() -> None:
            # Masked stores are slow or absent on many CPUs.
            into(self.staging)
            for result, staged in zip(results, self.staging, strict=True):
                result.copy_from(staged, self.count)

        results = [result + self.written for result in self.frame.results]
        branch(self.count >= self.run.results, lambda: into(results), through_staging)


def _run_steps(reducer: Reducer, steps: Steps, loaded: Bank, lanes: int) -> Bank:
    banks, identity = [loaded], reducer.identity(lanes)

    def register(terms: Sequence[Term], start: int) -> State:
        parts = [(step, wanted[start : start + lanes]) for step, wanted in terms]
        real = [part for part in parts if any(lane is not None for lane in part[1])] or parts[:1]
        picked = [gather_register(banks[step], wanted, identity) for step, wanted in real]
        return functools.reduce(reducer.combine, picked)

    for terms in steps:
        banks.append([register(terms, start) for start in range(0, len(terms[0].lanes), lanes)])
    return banks[-1]
