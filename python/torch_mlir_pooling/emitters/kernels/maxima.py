"""Exact maxima in few vector instructions.

A float max that lets NaN through takes several instructions on x86, and an integer max takes one.
"""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.pooling import Max, Pooling
from ...ops.sizes import Size
from .. import arithmetic
from ..arithmetic import constant, convert, lanes_of, type_of
from ..control import State
from ..reducers import LargestAndIndex, Reducer, reducer_for

# For each float type, the integer type of its width and the bits of positive infinity.
_BITS = {
    Element.F64: (Element.I64, 0x7FF0_0000_0000_0000),
    Element.F32: (Element.I32, 0x7F80_0000),
    Element.F16: (Element.I16, 0x7C00),
    Element.BF16: (Element.I16, 0x7F80),
}


class LargestByBits(Reducer):
    """Compares floats as integers that are in the same order, with every NaN above infinity.

    The bits of a positive float are such an integer already. For a negative one, they are taken
    from the bits of infinity: -0 then comes below 0, -inf is the lowest integer, and a negative NaN
    wraps round to a positive one. The same step turns an integer back into its float.
    """

    @property
    def accumulators(self) -> tuple[Element, ...]:
        return (_BITS[self.pooling.element][0],)

    def identity(self, lanes: int | None = None) -> State:
        return [constant(self.accumulators[0].lowest, self.accumulators[0], lanes)]

    def lift(self, value: ir.Value, position: Sequence[Size]) -> State:
        return [self._mirrored(_cast(value, self.accumulators[0]))]

    def combine(self, earlier: State, later: State) -> State:
        return [arith.maxsi(earlier[0], later[0])]

    def finish(self, state: State, point: Sequence[Size]) -> State:
        return [_cast(self._mirrored(state[0]), self.pooling.element)]

    def _mirrored(self, bits: ir.Value) -> ir.Value:
        (kind, infinity), lanes = _BITS[self.pooling.element], lanes_of(bits)
        is_negative = arithmetic.greater(constant(0, kind, lanes), bits, kind)
        return arith.select(is_negative, arith.subi(constant(infinity, kind, lanes), bits), bits)


def _cast(value: ir.Value, element: Element) -> ir.Value:
    kind = type_of(element, lanes_of(value))
    return value if value.type == kind else arith.bitcast(kind, value)


class LargestAndIndexInAnyOrder(LargestAndIndex):
    """For taps that do not come in row-major order: of equal values, the lowest index wins.

    A NaN is held as infinity with the complement of its index. That is negative, so it beats a real
    infinity, and of two NaNs the later wins.
    """

    def identity(self, lanes: int | None = None) -> State:
        kind = self.accumulators[1]
        return [super().identity(lanes)[0], constant(kind.highest, kind, lanes)]

    def adopt(self, state: State) -> State:
        """From a state of `LargestAndIndex`."""
        if not self.pooling.element.is_float:
            return state
        infinity = constant(float("inf"), self.accumulators[0], lanes_of(state[0]))
        return self._where(arithmetic.is_nan(state[0]), infinity, state)

    def combine(self, earlier: State, later: State) -> State:
        lower = arithmetic.greater(earlier[1], later[1], self.accumulators[1])
        tie_won = arith.andi(arithmetic.equals(later[0], earlier[0]), lower)
        wins = arith.ori(arithmetic.greater(later[0], earlier[0], self.accumulators[0]), tie_won)
        return [arith.select(wins, new, old) for new, old in zip(later, earlier, strict=True)]

    def finish(self, state: State, point: Sequence[Size]) -> State:
        (value_kind, index_kind), lanes = self.accumulators, lanes_of(state[0])
        if self.pooling.element.is_float:
            was_nan = arithmetic.greater(constant(0, index_kind, lanes), state[1], index_kind)
            state = self._where(was_nan, constant(float("nan"), value_kind, lanes), state)
        return list(map(convert, state, self.accumulators, self.pooling.result_elements))

    def _where(self, lanes: ir.Value, value: ir.Value, state: State) -> State:
        """`state` with `value` and the complement of its index in the lanes that are set."""
        complement = arith.xori(state[1], arith.extsi(state[1].type, lanes))
        return [arith.select(lanes, value, state[0]), complement]


def vector_reducer(pooling: Pooling) -> Reducer:
    if pooling.operation == Max() and pooling.element.is_float:
        return LargestByBits(pooling)
    return reducer_for(pooling)
