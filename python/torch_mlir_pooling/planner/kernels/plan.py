"""What every kernel's plan has: the problem, and how the work is shared out."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Self

from ...ops.axes import Axis
from ...ops.elements import Element
from ...ops.epilogue import Operand, terms_of
from ...ops.pooling import Max, Pooling, Scatter, most_taps
from ...ops.sizes import (
    Condition,
    Shape,
    Size,
    ceil_div,
    equal,
    maximum,
    minimum,
    product,
    provably,
    select,
    symbol,
)
from ..dispatch import Kernel
from ..targets.kernel_tuning import KernelTuning
from .problem import Problem

# A lane counts in 32 signed bits, and the lanes past a row's end need some room too.
LANE_LIMIT = 2**30


@dataclass(frozen=True)
class Work:
    """A kernel loops over the planes, and within each over a `grid` with these extents.

    Threads share out *units*: whole planes or, if `split` names a loop of the grid, its steps.
    """

    grid: Shape
    split: int | None
    units: Size
    # With channels first, a unit's results lie together and are this many, or fewer at the end.
    unit_results: Size
    # More shares than this would be too small to be worth a thread each.
    useful_shares: Size
    scratch_bytes: Size

    @property
    def units_per_plane(self) -> Size:
        return 1 if self.split is None else self.grid[self.split]


@dataclass(frozen=True)
class LoadPlan:
    """How a kernel reads a window's taps."""

    lanes: int
    unrolled: bool = False
    # It prefetches so many elements ahead of a load, and of a store. A cache line holds `line`.
    ahead: Size = 0
    line: int = 1
    results_ahead: int = 0
    flushes_subnormals: bool = True


@dataclass(frozen=True)
class KernelPlan(Kernel):
    # Whether the lanes of a vector may lie in different windows of a row.
    spans_windows: ClassVar[bool] = False

    problem: Problem
    work: Work
    load_plan: LoadPlan
    # The plan that takes over whenever this condition on the run-time sizes fails.
    fallback: tuple[Condition, KernelPlan] | None = field(default=None, kw_only=True)

    @classmethod
    @abstractmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        """The plan, or None if this kernel cannot solve the problem."""

    @classmethod
    def pays_for(cls, context: PlanningContext) -> bool:
        """Whether this kernel, where it applies, beats those that are tried after it."""
        return True

    @property
    def operands(self) -> tuple[Element, ...]:
        return self.problem.operands

    @property
    def tables(self) -> list[Operand]:
        """The operands with steps of their own, whose values a call first puts into its scratch."""
        terms = terms_of(self.problem.pooling.prologue + self.problem.pooling.epilogue)
        return list(dict.fromkeys(t for t in terms if isinstance(t, Operand) and t.steps))

    @property
    def table_room(self) -> Size:
        """The f32 elements that each takes, in whole cache lines."""
        return ceil_div(self.problem.features, 16) * 16

    @property
    def results(self) -> tuple[Element, ...]:
        return self.problem.pooling.result_elements

    @property
    def scratch_bytes(self) -> Size:
        return len(self.tables) * self.table_room * 4 + self.work.scratch_bytes

    @property
    def useful_shares(self) -> Size:
        return self.work.useful_shares

    @property
    def can_fail(self) -> bool:
        """Whether the kernel checks its operands, and so may return a status."""
        operation = self.problem.pooling.operation
        return isinstance(operation, Scatter) and operation.unpool


@dataclass(frozen=True)
class PlanningContext:
    """A problem and a target, with what the kernels' planners all derive from them."""

    problem: Problem
    tuning: KernelTuning

    @property
    def pooling(self) -> Pooling:
        return self.problem.pooling

    @property
    def channels(self) -> Size:
        return self.problem.channels

    @property
    def is_max(self) -> bool:
        return isinstance(self.pooling.operation, Max)

    @property
    def is_plain(self) -> bool:
        """A forward pooling whose taps may be combined in any order."""
        return not (self.pooling.is_backward or self.pooling.has_indices)

    @property
    def lane_bytes(self) -> int:
        """A plain max compares an element's own bits, and an index needs at least four bytes."""
        if self.pooling.has_indices:
            return max(self.pooling.accumulator.bits // 8, 4)
        return (self.pooling.element if self.is_max else self.pooling.accumulator).bits // 8

    @property
    def lanes(self) -> int:
        return self.tuning.vector_bits // 8 // self.lane_bytes

    @property
    def registers(self) -> int:
        """The registers of results in a block. Indices take as many again."""
        return self.tuning.registers // (2 if self.pooling.has_indices else 1)

    @property
    def result_extents(self) -> Shape:
        return self.pooling.result_shape[1:]

    @property
    def divisors_fit_lanes(self) -> Condition:
        """Whether 32 bits a lane can work out the divisors and borders of a row's windows."""
        row, average = self.pooling.axes[-1], self.pooling.average
        if self.channels == 1 and self.pooling.filler is not None:
            return row.largest_number < LANE_LIMIT
        if self.channels != 1 or average is None or average.divisor is not None:
            return True
        if isinstance(row.counted(symbol("any window"), average.count_padding), int):
            return True
        return row.largest_number < LANE_LIMIT

    def work(self, grid: Shape, scratch_bytes: Size = 0, block: int = 1) -> Work:
        """The work of a kernel with this grid, whose outermost real loop threads may share.

        With channels first, its loops count the result's axes, the last in steps of `block`.
        """
        pooling, tuning = self.pooling, self.tuning
        is_small = provably(product(pooling.lengths) * self.channels < tuning.shared_plane)
        split = None if is_small else next((n for n, size in enumerate(grid) if size != 1), None)
        results = product(pooling.result_shape) * self.channels
        units = pooling.batch[0] * (1 if split is None else grid[split])
        units = select(equal(results, 0), 0, units)
        elements = product(pooling.source_shape) * self.channels + results
        useful = maximum(minimum(units, elements // tuning.elements_per_share), 1)
        inner = self.result_extents[0 if split is None else split + 1 :]
        unit_results = product(inner) * (block if split == len(grid) - 1 else 1)
        return Work(grid, split, units, unit_results, useful, scratch_bytes)

    def load_plan(self, folded: Sequence[Axis]) -> LoadPlan:
        """For a kernel that combines a vector from each tap of the `folded` axes."""
        tuning, axes = self.tuning, self.pooling.gathering_axes
        size = self.pooling.source_element.bits // 8
        # The hardware does not look far enough ahead when several short rows are read in turn.
        ahead: Size = tuning.prefetch_bytes // size
        if self.channels != 1:
            # A whole number of positions ahead lie the channels that this thread will read.
            positions = min(axes[-1].most_taps or 1, tuning.most_positions_ahead)
            ahead = (positions + ahead // maximum(self.channels, 1)) * self.channels
        elif len(axes) > 1:
            ahead += min(axes[-2].most_taps or 1, tuning.most_rows_ahead) * axes[-1].length
        unrolled = most_taps(folded) <= tuning.unrolled_taps
        line, stores = tuning.cache_line_bytes // size, tuning.result_prefetch_bytes // size
        return LoadPlan(self.lanes, unrolled, ahead, line, stores, tuning.flushes_subnormals)


def power_of_two_from(number: int) -> int:
    """The least power of two that is at least `number`."""
    return 1 << max(number - 1, 0).bit_length()
