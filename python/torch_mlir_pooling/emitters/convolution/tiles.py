"""The sums of one block of features over a box, a tile of positions at a time."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from ...ops.elements import Element
from ...ops.sizes import Shape, Size, ceil_div, flatten, maximum, minimum
from ...planner.convolution.direct import DirectPlan
from ...planner.targets.convolution_tuning import UNROLLED_STEPS
from ..arithmetic import constant
from ..control import State, fold, repeat
from ..indexing import as_size, let
from ..kernels.memory import Buffer
from .boxes import Box, Scratch, phase_taps
from .products import load_weights, load_word, multiply_add

_Range = tuple[Size, Size]


@dataclass(frozen=True)
class BlockSums:
    """`weights` are the block's, and `phase` has its phase on each axis."""

    plan: DirectPlan
    box: Box
    scratch: Scratch
    weights: Buffer
    phase: Shape

    def emit(self) -> None:
        plan, positions = self.plan, let(self.box.positions)
        taps = list(map(phase_taps, plan.axes, self.phase))

        def real_taps(number: int, lowest: Size, highest: Size) -> _Range:
            axis, origin = plan.axes[number], self.box.origin[number]
            if not axis.is_padded or plan.products.padding or plan.is_depthwise:
                return 0, taps[number][1]
            start, stop = axis.real_taps(origin + lowest, origin + highest, *taps[number])
            return let(start), let(stop)

        outer = [real_taps(n, 0, count - 1) for n, count in enumerate(self.box.counts[:-1])]

        def tile(first: Size, fixed: Shape) -> None:
            lowest, highest = (
                as_size((self.scratch.rows + (first + n)).load())
                for n in (0, plan.tile.positions - 1)
            )
            ranges = [*outer[:-1], real_taps(len(outer) - 1, lowest, highest)]
            for number, tap in enumerate(fixed):
                start, stop = ranges[number]
                is_rows = number == len(outer) - 1
                ranges[number] = (
                    (maximum(start, tap), minimum(stop, tap + 1)) if is_rows else (tap, tap + 1)
                )
            initial = self._load(first) if fixed else self._first_sums()
            self._store(first, self._sum_tile(first, taps, ranges, initial))

        def passes(fixed: Shape) -> None:
            if len(fixed) == plan.pass_axes:
                repeat(0, positions, lambda first: tile(first, fixed), plan.tile.positions)
            else:
                repeat(*outer[len(fixed)], lambda tap: passes((*fixed, tap)))

        if plan.pass_axes:
            repeat(0, positions, lambda n: self._store(n, self._first_sums()), plan.tile.positions)
        passes(())

    def _sum_tile(
        self, first: Size, taps: list[_Range], ranges: list[_Range], initial: State
    ) -> State:
        plan, depth = self.plan, self.plan.products.depth
        windows = [
            self.scratch.staged + as_size((self.scratch.windows + (first + n)).load())
            for n in range(plan.tile.positions)
        ]
        row_taps = taps[-1][1]
        runs, length = (1, row_taps) if plan.merges_row else (row_taps, 1)
        ranges = [*ranges, (0, runs), (0, let(ceil_div(length * plan.channels, depth)))]

        def nest(point: Shape, sums: State) -> State:
            if len(point) < len(ranges):
                loop = _fold_unrolling if len(point) >= len(ranges) - 2 else fold
                return loop(*ranges[len(point)], sums, lambda at, inner: nest((*point, at), inner))
            steps = zip(plan.axes, plan.pitches, taps, point, strict=False)
            offset = sum(
                (start + tap * axis.step) * (axis.tap_pitch * pitch)
                for axis, pitch, (start, _), tap in steps
            )
            word = flatten(point, plan.weight_grid) * (plan.tile.block * depth)
            offset = let(offset + point[-1] * depth)
            return self._step(
                sums, [window + offset for window in windows], plan.header_size + word
            )

        return nest((), initial)

    def _step(self, sums: State, sources: list[Buffer], word: Size) -> State:
        plan, products, lanes = self.plan, self.plan.products, self.plan.tile.lanes
        starts, first = range(0, plan.tile.block, lanes), self.weights + word
        weights = [
            load_weights(products, first + start * products.depth, self._header + start, lanes)
            for start in starts
        ]
        before, after = iter(sums), []
        for source in sources:
            shared = None if plan.is_depthwise else load_word(products, source, lanes)
            for start, weight in zip(starts, weights, strict=True):
                values = (source + start).load(lanes) if shared is None else shared
                after.append(multiply_add(products, next(before), values, weight))
        return after

    @property
    def _header(self) -> Buffer:
        return Buffer(self.weights.pointer, Element.I32)

    def _first_sums(self) -> State:
        tile, products = self.plan.tile, self.plan.products
        if products.padding:
            vectors = [
                (self._header + n * tile.lanes).load(tile.lanes) for n in range(tile.vectors)
            ]
            return vectors * tile.positions
        return [constant(0, products.sums, tile.lanes)] * (tile.vectors * tile.positions)

    def _places(self, first: Size) -> list[Buffer]:
        tile = self.plan.tile
        start = self.scratch.sums + first * tile.block
        return [start + n * tile.lanes for n in range(tile.positions * tile.vectors)]

    def _load(self, first: Size) -> State:
        return [place.load(self.plan.tile.lanes) for place in self._places(first)]

    def _store(self, first: Size, sums: State) -> None:
        for place, vector in zip(self._places(first), sums, strict=True):
            place.store(vector)


def _fold_unrolling(
    start: Size, stop: Size, initial: State, body: Callable[[Size, State], State]
) -> State:
    """IREE's LLVM unrolls no loop by itself."""
    if not (isinstance(start, int) and isinstance(stop, int)):
        return fold(start, stop, initial, body)
    count = stop - start if stop - start <= UNROLLED_STEPS else math.gcd(stop - start, 2)

    def steps(first: Size, state: State) -> State:
        for number in range(count):
            state = body(first + number, state)
        return state

    return fold(start, stop, initial, steps, max(count, 1))
