"""Maxima that assume there is no NaN, and notice when there is.

A float max that propagates NaN takes several instructions on x86, and a plain one takes one. So the
vector kernels use the plain one and also add up what they load: the sum is NaN if any tap is. They
then hand that part of the result to the scalar kernel. (So does `inf - inf`, at a cost in time.)
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from ...description.elements import Element
from ...description.pooling import Max, Pooling
from ...description.sizes import Condition, Size, symbol
from .. import arithmetic
from ..arithmetic import constant
from ..control import State
from ..reducers import Largest, LargestAndIndex, Reducer, Sum, reducer_for
from .lanewise import combine_all, pieces


class QuickLargest(Largest):
    def combine(self, earlier: State, later: State) -> State:
        if not self.pooling.element.is_float:
            return super().combine(earlier, later)
        return [arith.maxnumf(earlier[0], later[0], fastmath=arith.FastMathFlags.nnan)]


class QuickLargestAndIndex(LargestAndIndex):
    def combine(self, earlier: State, later: State) -> State:
        wins = arithmetic.greater(later[0], earlier[0], self.accumulators[0])
        return [arith.select(wins, new, old) for new, old in zip(later, earlier, strict=True)]


class LargestAndLowestIndex(LargestAndIndex):
    """For taps that do not come in row-major order."""

    def identity(self, lanes: int | None = None) -> State:
        kind = self.accumulators[1]
        return [super().identity(lanes)[0], constant(kind.highest, kind, lanes)]

    def combine(self, earlier: State, later: State) -> State:
        lower = arithmetic.greater(earlier[1], later[1], self.accumulators[1])
        tie_won = arith.andi(arithmetic.equals(later[0], earlier[0]), lower)
        wins = arith.ori(arithmetic.greater(later[0], earlier[0], self.accumulators[0]), tie_won)
        return [arith.select(wins, new, old) for new, old in zip(later, earlier, strict=True)]


def quick_reducer(pooling: Pooling) -> Reducer:
    exact = reducer_for(pooling)
    if not isinstance(exact, Largest):
        return exact
    return QuickLargestAndIndex(pooling) if pooling.has_indices else QuickLargest(pooling)


@dataclass(frozen=True)
class Watched(Reducer):
    """A reducer whose state ends with the sum of its taps, if NaN could fool it."""

    inner: Reducer
    register_lanes: int

    @property
    def _watches(self) -> bool:
        return isinstance(self.pooling.operation, Max) and self.pooling.element.is_float

    @property
    def accumulators(self) -> tuple[Element, ...]:
        return self.inner.accumulators

    @property
    def rounds(self) -> bool:
        return self.inner.rounds

    def _extended(self, state: State, total: Callable[[], ir.Value]) -> State:
        return [*state, total()] if self._watches else state

    def identity(self, lanes: int | None = None) -> State:
        return self.starting_from(self.inner.identity(lanes))

    def starting_from(self, state: State) -> State:
        return self._extended(
            state, lambda: constant(-0.0, self.accumulators[0], self.register_lanes)
        )

    def lift(self, value: ir.Value, position: Sequence[Size]) -> State:
        state = self.inner.lift(value, position)
        return self.watching(state, state[:1])

    def watching(self, state: State, taps: Sequence[ir.Value]) -> State:
        def total() -> ir.Value:
            lanes = self.register_lanes
            parts = [part for tap in taps for part in pieces(arithmetic.splat(tap, lanes), lanes)]
            return combine_all(Sum(self.pooling), parts)

        return self._extended(state, total)

    def combine(self, earlier: State, later: State) -> State:
        count = len(self.accumulators)
        combined = self.inner.combine(earlier[:count], later[:count])
        return self._extended(combined, lambda: arith.addf(earlier[-1], later[-1]))

    def verdict(self, state: State) -> tuple[State, Condition]:
        """The inner state, and whether it can be trusted."""
        if not self._watches:
            return state, True
        ordered = arith.cmpf(arith.CmpFPredicate.ORD, state[-1], state[-1])
        bit = ir.IntegerType.get_signless(1)
        return state[:-1], symbol(vector.reduction(bit, vector.CombiningKind.AND, ordered))
