"""The kernel that sums each window's products as they are, a tile of positions at a time."""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...ops.sizes import Shape, Size, ceil_div, flatten, maximum, minimum, select, times
from ...planner.convolution.boxes import BoxedAxis
from ...planner.convolution.direct import DirectPlan
from ..control import State, branch, repeat
from ..indexing import as_size, let
from ..kernels.convention import Arguments
from ..kernels.finishing import Finisher
from ..kernels.memory import Buffer
from .boxes import Box, Scratch, Unit, each_unit, fold_points, list_windows, scratch_parts, settled
from .results import finish, prefetcher
from .staging import stage
from .tiles import RegisterTile

_Range = tuple[Size, Size]


def emit(plan: DirectPlan, arguments: Arguments, buffers: Sequence[Buffer]) -> None:
    source, weights, *operands, result = buffers
    finisher = Finisher(plan.epilogue, operands, plan.groups * plan.features)
    scratch = Scratch(*scratch_parts(plan, arguments))
    steps = times([axis.position_pitch for axis in plan.axes], plan.pitches)

    def work(unit: Unit) -> None:
        box, used = unit.box, scratch
        branch(unit.is_new_box, lambda: list_windows(plan, box, scratch, steps, row_axis=-2))
        if plan.reads_in_place:
            extents = (plan.batch, *(axis.positions for axis in plan.axes))
            first = flatten((box.item, *box.origin), extents)
            used = scratch._replace(staged=source + first * plan.channels)
        else:
            branch(unit.is_new_source, lambda: stage(plan, unit, source, scratch.staged))
        strides = [len(axis.phases) for axis in plan.axes]
        starts = map(operator.add, times(box.origin, strides), unit.phase)
        outputs = Box(box.item, tuple(map(let, starts)), box.counts)
        prefetch = prefetcher(plan, outputs, unit.first_feature, operands, result)
        block = weights + unit.block * plan.block_size
        _BlockSums(plan, box, used, block, unit.phase, prefetch).emit()
        finish(plan, outputs, strides, unit.first_feature, scratch.sums, finisher, result)

    each_unit(plan, arguments, work)


@dataclass(frozen=True)
class _BlockSums:
    """`weights` are the block's, and `phase` has its phase on each axis."""

    plan: DirectPlan
    box: Box
    scratch: Scratch
    weights: Buffer
    phase: Shape
    prefetch: Callable[[Size], None]

    @property
    def _registers(self) -> RegisterTile:
        return RegisterTile(self.plan.tile, self.weights, self.plan.is_lanewise)

    def emit(self) -> None:
        plan, registers, positions = self.plan, self._registers, let(self.box.positions)
        taps = list(map(_phase_taps, plan.axes, self.phase))

        def real_taps(number: int, lowest: Size, highest: Size) -> _Range:
            axis, origin = plan.axes[number], self.box.origin[number]
            if not (axis.is_padded and plan.skips_padding):
                return 0, taps[number][1]
            start, stop = axis.real_taps(origin + lowest, origin + highest, *taps[number])
            return settled(start), settled(stop)

        outer = [real_taps(n, 0, count - 1) for n, count in enumerate(self.box.counts[:-1])]

        def sums_at(first: Size) -> Buffer:
            return self.scratch.sums + first * plan.tile.block

        def tile(first: Size, fixed: Shape) -> None:
            for n in range(plan.tile.positions):
                self.prefetch(as_size((self.scratch.places + (first + n)).load()))
            rows = self.scratch.row_range(first, plan.tile.positions)
            ranges = [*outer[:-1], real_taps(len(outer) - 1, *rows)]
            for number, tap in enumerate(fixed):
                start, stop = ranges[number]
                is_rows = number == len(outer) - 1
                met = maximum(start, tap), minimum(stop, tap + 1)
                ranges[number] = met if is_rows else (tap, tap + 1)
            initial = registers.load(sums_at(first)) if fixed else registers.first_sums()
            registers.store(self._sum_tile(first, fixed, taps, ranges, initial), sums_at(first))

        def passes(fixed: Shape) -> None:
            if len(fixed) == plan.pass_axes:
                repeat(0, positions, lambda first: tile(first, fixed), plan.tile.positions)
            else:
                repeat(*outer[len(fixed)], lambda tap: passes((*fixed, tap)))

        def clear(first: Size) -> None:
            registers.store(registers.first_sums(), sums_at(first))

        if plan.pass_axes:
            repeat(0, positions, clear, plan.tile.positions)
        passes(())

    def _sum_tile(
        self, first: Size, fixed: Shape, taps: list[_Range], ranges: list[_Range], initial: State
    ) -> State:
        plan, registers = self.plan, self._registers
        windows = self.scratch.windows_in(self.scratch.staged, first, plan.tile.positions)
        row_taps = taps[-1][1]
        runs, length = (1, row_taps) if plan.merges_row else (row_taps, 1)
        pass_steps = math.prod(plan.weight_grid[plan.pass_axes :])
        pass_start = let(flatten(fixed, plan.weight_grid[: len(fixed)]) * pass_steps)
        earlier = first // plan.tile.positions * (pass_steps * plan.fetched_ahead)
        ahead = self.weights + ((pass_start + pass_steps) * plan.tile.step_size + earlier)
        words = let(ceil_div(length * plan.channels, plan.products.depth))

        def run(point: Shape, sums: State) -> State:
            steps = zip(plan.axes, plan.pitches, taps, point, strict=True)
            offset = let(sum((at + n * a.step) * (a.tap_pitch * p) for a, p, (at, _), n in steps))
            word = let(flatten((*point, 0), plan.weight_grid))
            weights = self.weights + (plan.header_size + word * plan.tile.step_size)

            def fetch(step: Size) -> None:
                if plan.fetched_ahead:
                    (ahead + (word - pass_start + step) * plan.fetched_ahead).prefetch()

            sources = [window + offset for window in windows]
            return registers.run(sums, sources, weights, words, fetch)

        def row(point: Shape, sums: State) -> State:
            return registers.unrolling(runs, sums, lambda at, inner: run((*point, at), inner))

        return fold_points(ranges, initial, row)


def _phase_taps(axis: BoxedAxis, phase: Size) -> tuple[Size, Size]:
    """Which of the window's taps is a phase's first, and how many it has."""

    def looked_up(values: Sequence[int]) -> Size:
        found: Size = values[0]
        for number, (before, value) in enumerate(itertools.pairwise(values), 1):
            found = found if value == before else let(select(phase >= number, value, found))
        return found

    firsts, counts = zip(*((first, len(taps)) for first, taps in axis.phases), strict=True)
    return looked_up(firsts), looked_up(counts)
