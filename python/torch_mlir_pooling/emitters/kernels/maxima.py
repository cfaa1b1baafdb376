"""A max with indices whose taps do not come in row-major order."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.sizes import Size
from ..arithmetic import constant, convert, equals, greater, lanes_of
from ..control import State
from ..reducers import LargestAndIndex, Reducer


@dataclass(frozen=True)
class LargestAndIndexInAnyOrder(Reducer):
    """Goes on from the states of `in_order`. Of equal values, the lowest index wins.

    A NaN is held as infinity with the complement of its index. That is negative, so it beats a real
    infinity, and of two NaNs the later wins.
    """

    in_order: LargestAndIndex

    @property
    def accumulators(self) -> tuple[Element, ...]:
        return self.in_order.accumulators

    def identity(self, lanes: int | None = None) -> State:
        kind = self.accumulators[1]
        return [self.in_order.identity(lanes)[0], constant(kind.highest, kind, lanes)]

    def adopt(self, state: State) -> State:
        """From a state of `in_order`."""
        if not self.pooling.element.is_float:
            return state
        value, index = state
        return [self.in_order.levelled(value), _complement(index, self.in_order.is_nan(value))]

    def combine(self, earlier: State, later: State) -> State:
        lower = greater(earlier[1], later[1], self.accumulators[1])
        tie_won = arith.andi(equals(later[0], earlier[0]), lower)
        wins = arith.ori(greater(later[0], earlier[0], self.accumulators[0]), tie_won)
        return [arith.select(wins, new, old) for new, old in zip(later, earlier, strict=True)]

    def reduced(self, state: State, point: Sequence[Size]) -> State:
        (value, index), (value_kind, index_kind) = state, self.accumulators
        if self.pooling.element.is_float:
            lanes = lanes_of(value)
            was_nan = greater(constant(0, index_kind, lanes), index, index_kind)
            value = arith.select(was_nan, constant(self.in_order.nan, value_kind, lanes), value)
            index = _complement(index, was_nan)
        return [self.in_order.restored(value), convert(index, index_kind, Element.I64)]


def _complement(index: ir.Value, where: ir.Value) -> ir.Value:
    return arith.xori(index, arith.extsi(index.type, where))
