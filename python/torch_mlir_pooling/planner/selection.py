"""The CPU's kernels for sorting, for non-maximum suppression and for `nonzero`."""

from dataclasses import dataclass
from typing import ClassVar

from ..ops.elements import Element
from ..ops.selection import Ranking, Selection, Suppression
from ..ops.sizes import Size, ceil_div, maximum, minimum, product
from .dispatch import DispatchPlan, Kernel, dispatch_for
from .targets.kernel_tuning import KernelTuning
from .targets.target import Target

# The bits that a pass of the sort takes. Under so many keys, clearing the counters of the wider
# digit takes longer than twice the passes do.
NARROW_DIGIT, WIDE_DIGIT, FEWEST_FOR_WIDE = 4, 8, 96
# Sorting an element takes about as long as pooling this many.
_COST_OF_ELEMENT = 8


def sort_bytes(length: Size) -> Size:
    """Two copies of the keys and of the places, and a counter for each digit."""
    return 2 * (8 + 4) * length + (4 << WIDE_DIGIT)


def _in_lines(size: Size) -> Size:
    return ceil_div(size, 64) * 64


@dataclass(frozen=True)
class RankingPlan(Kernel):
    """A unit of work is a row. The result has the places."""

    name = "radix-sort"
    reason = "its time grows only as the row does"
    results: ClassVar[tuple[Element, ...]] = (Element.I64,)

    ranking: Ranking
    tuning: KernelTuning

    @property
    def operands(self) -> tuple[Element, ...]:
        return (self.ranking.element,)

    @property
    def scratch_bytes(self) -> Size:
        return _in_lines(sort_bytes(self.ranking.length))

    @property
    def useful_shares(self) -> Size:
        work = product(self.ranking.source_shape) * _COST_OF_ELEMENT
        shares = minimum(product(self.ranking.batch), work // self.tuning.elements_per_share)
        return maximum(shares, 1)


@dataclass(frozen=True)
class _Listing(Kernel):
    """One thread appends flat places to a list, which their count leads."""

    results: ClassVar[tuple[Element, ...]] = (Element.I32,)
    useful_shares: ClassVar[int] = 1


@dataclass(frozen=True)
class NonZerosPlan(_Listing):
    name = "listing"
    reason = "one pass finds the places and their number"
    operands: ClassVar[tuple[Element, ...]] = (Element.I8,)

    length: Size


@dataclass(frozen=True)
class SuppressionPlan(_Listing):
    name = "suppression"
    reason = "each box depends on those before it"

    suppression: Suppression
    tuning: KernelTuning

    @property
    def operands(self) -> tuple[Element, ...]:
        return (self.suppression.element,) * (3 + self.suppression.has_floor)

    @property
    def lanes(self) -> int:
        return self.tuning.vector_bits // self.suppression.element.bits

    @property
    def column(self) -> Size:
        """The room for one side, or the area, of each kept box. A load may overhang the last."""
        return self.suppression.most + self.lanes

    @property
    def scratch_bytes(self) -> Size:
        columns = 5 * self.column * (self.suppression.element.bits // 8)
        return _in_lines(sort_bytes(self.suppression.boxes) + columns)


def plan_selection(selection: Selection, target: Target) -> DispatchPlan | None:
    """None stands for linalg, which every target takes."""
    if (tuning := target.kernels) is None:
        return None
    match selection:
        case Ranking():
            return dispatch_for(RankingPlan(selection, tuning), target)
        case Suppression():
            return dispatch_for(SuppressionPlan(selection, tuning), target)
    return dispatch_for(NonZerosPlan(product(selection.source_shape)), target)
