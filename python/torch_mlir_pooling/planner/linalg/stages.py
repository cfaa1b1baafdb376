"""What a linalg plan is made of, and the request that it answers."""

import enum
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...ops.axes import Axis
from ...ops.pooling import Max, Pooling, most_taps
from ...ops.sizes import maximum, product, provably
from ..targets.linalg_tuning import LinalgTuning


class Form(enum.Enum):
    """How one generic reads its taps. The first two are the structured forms."""

    WINDOW = "a reduction loop per axis, through the indexing map of a padded copy"
    SLICES = "one input per tap, each a shifted slice of a padded copy"
    GATHER = "one clamped `tensor.extract` per tap"
    LOOPS = "`scf.for` over the real taps, inside an all-parallel generic"


@dataclass(frozen=True)
class Stage:
    """One generic, which reduces these windows. They are keyed by the number of their axis."""

    axes: dict[int, Axis]
    form: Form
    # For `WINDOW`: the sum carries the rounding error of each add over to the next.
    compensated: bool = False
    # For `SLICES`: the slices are contiguous, and the indexing maps hold the strides.
    strides_in_maps: bool = False


Stages: TypeAlias = tuple[Stage, ...]


@dataclass(frozen=True)
class Search:
    """How the results of a scatter find their sources when the indices may point anywhere."""

    # The most sources that a result looks through. Beyond that they are sorted, unless it is None.
    widest: int | None
    # Whether many threads share the measuring of one plane.
    spreads: bool


@dataclass(frozen=True)
class LinalgPlan:
    strategy: str
    reason: str
    stages: Stages
    search: Search | None = None
    # Whether a max compares floats by their bits.
    compares_bits: bool = False


@dataclass(frozen=True)
class Request:
    """A pooling to plan, whose source has its dimensions in memory in `order`."""

    pooling: Pooling
    order: Sequence[int]
    tuning: LinalgTuning

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.pooling.gathering_axes

    @property
    def in_any_order(self) -> bool:
        """Whether this is a forward pooling whose taps may be combined in any order."""
        return not (self.pooling.has_indices or self.pooling.is_backward)

    @property
    def is_max(self) -> bool:
        return isinstance(self.pooling.operation, Max)

    @property
    def sums_floats(self) -> bool:
        return self.pooling.element.is_float and not self.is_max

    @property
    def outside_in(self) -> list[int]:
        """The numbers of the axes, from the outermost in memory to the innermost."""
        batch = len(self.pooling.batch)
        return [dimension - batch for dimension in self.order if dimension >= batch]

    @property
    def row(self) -> int | None:
        """The number of the axis along which memory runs. With channels last there is none."""
        return self.outside_in[-1] if self.order[-1] >= len(self.pooling.batch) else None

    @property
    def vectors_run_along_row(self) -> bool:
        return self.tuning.vectorises_rows and self.row is not None

    @property
    def is_small(self) -> bool:
        """Whether the pooling takes less time than its launch does."""
        results = product(self.pooling.result_shape)
        return isinstance(results, int) and results * most_taps(self.axes) <= self.tuning.small_job

    def taps(self, numbers: Iterable[int]) -> float:
        """A bound on the taps that one window has along these axes."""
        return most_taps(self.axes[number] for number in numbers)

    def is_short(self, axes: Iterable[Axis]) -> bool:
        """Whether a window over these axes is worth unrolling."""
        return 0 < most_taps(axes) <= self.tuning.short_window

    def is_affine(self, axis: Axis) -> bool:
        """Whether an affine map onto a padded copy of reasonable size reaches the axis's taps."""
        window = axis.sliding
        if window is None or not isinstance(window.stride * window.dilation, int):
            return False
        overhang = window.stride if window.ceil_mode else 0
        added = maximum(window.pad_before, window.pad_after + overhang)
        length = window.length if isinstance(window.length, int) else 0
        return not provably(added > max(length, self.tuning.harmless_padding))

    def stage(self, numbers: Iterable[int], form: Form) -> Stage:
        """A stage that reduces these axes of the pooling."""
        return self.stage_of({number: self.axes[number] for number in numbers}, form)

    def stage_of(self, windows: dict[int, Axis], form: Form) -> Stage:
        """A stage with windows of its own, such as the factors of a long one."""
        is_long_sum = (
            self.sums_floats
            and most_taps(self.axes) > self.tuning.longest_plain_sum
            and most_taps(windows.values()) > self.tuning.longest_plain_step
        )
        # A strided slice of whole rows is vectorised, but one along a row is copied first.
        row = windows[self.row].sliding if self.row in windows else None
        strides_row = row is not None and not row.is_dense
        return Stage(
            windows,
            form,
            compensated=form is Form.WINDOW and is_long_sum,
            strides_in_maps=form is Form.SLICES and strides_row,
        )

    def at_once(self, form: Form) -> Stages:
        """One stage that reduces every axis."""
        return (self.stage(range(len(self.axes)), form),)
