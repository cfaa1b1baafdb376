"""Maxima of floats, compared as integers that are in the same order.

This is exact where the processor reads subnormals as zero, as under IREE. Without indices it
is also the fastest in vectors: a float max that lets NaN through takes several instructions on x86.
"""

from torch_mlir import ir
from torch_mlir.dialects import arith

from ..ops.elements import Element
from ..ops.pooling import Max, Pooling
from .arithmetic import constant, convert, equals, greater, lanes_of, type_of
from .control import State
from .reducers import Largest, LargestAndIndex, Reducer, reducer_for

# For each float type, the integer type of its width and the bits of positive infinity.
_BITS = {
    Element.F64: (Element.I64, 0x7FF0_0000_0000_0000),
    Element.F32: (Element.I32, 0x7F80_0000),
    Element.F16: (Element.I16, 0x7C00),
    Element.BF16: (Element.I16, 0x7F80),
}


class LargestByBits(Largest):
    """Holds a float as its *rank*, in which every NaN is above infinity.

    The bits of a positive float are its rank already. For a negative one, they are taken from the
    bits of infinity: -0 then comes below 0, -inf is the lowest integer, and a negative NaN wraps
    round to a positive one. The same step turns a rank back into its float.
    """

    @property
    def _integer(self) -> Element:
        return _BITS[self.pooling.element][0]

    @property
    def _infinity(self) -> int:
        return _BITS[self.pooling.element][1]

    @property
    def accumulators(self) -> tuple[Element, ...]:
        return (self._integer,)

    def identity(self, lanes: int | None = None) -> State:
        return [constant(self._integer.lowest, self.accumulators[0], lanes)]

    def held(self, value: ir.Value) -> ir.Value:
        rank = self._mirrored(_cast(value, self._integer))
        return convert(rank, self._integer, self.accumulators[0])

    def restored(self, value: ir.Value) -> ir.Value:
        rank = convert(value, self.accumulators[0], self._integer)
        return _cast(self._mirrored(rank), self.pooling.element)

    def _mirrored(self, bits: ir.Value) -> ir.Value:
        kind, lanes = self._integer, lanes_of(bits)
        is_negative = greater(constant(0, kind, lanes), bits, kind)
        mirrored = arith.subi(constant(self._infinity, kind, lanes), bits)
        return arith.select(is_negative, mirrored, bits)


def _cast(value: ir.Value, element: Element) -> ir.Value:
    kind = type_of(element, lanes_of(value))
    return value if value.type == kind else arith.bitcast(kind, value)


class LargestAndIndexByBits(LargestAndIndex, LargestByBits):
    @property
    def accumulators(self) -> tuple[Element, ...]:
        widened, index = super().accumulators
        return (_BITS[widened][0], index)

    def combine(self, earlier: State, later: State) -> State:
        wins = greater(later[0], self.levelled(earlier[0]), self.accumulators[0])
        return [arith.maxsi(earlier[0], later[0]), arith.select(wins, later[1], earlier[1])]

    @property
    def nan(self) -> float:
        return self._integer.highest

    def is_nan(self, held: ir.Value) -> ir.Value:
        kind = self.accumulators[0]
        return greater(held, constant(self._infinity, kind, lanes_of(held)), kind)

    def levelled(self, held: ir.Value) -> ir.Value:
        zero, minus_zero, infinity = (
            constant(number, self.accumulators[0], lanes_of(held))
            for number in (0, self._infinity + self._integer.lowest, self._infinity)
        )
        return arith.minsi(arith.select(equals(held, minus_zero), zero, held), infinity)


def exactly_greater(left: ir.Value, right: ir.Value, element: Element) -> ir.Value:
    """`left > right` for two floats, with subnormals told apart."""
    kind = _BITS[element][0]

    def signed(value: ir.Value) -> ir.Value:
        bits = _cast(value, kind)
        negated = arith.subi(constant(kind.lowest, kind), bits)
        return arith.select(greater(constant(0, kind), bits, kind), negated, bits)

    is_ordered = arith.cmpf(arith.CmpFPredicate.OGE, left, right)
    return arith.andi(is_ordered, greater(signed(left), signed(right), kind))


def exact_reducer(pooling: Pooling) -> Reducer:
    """Like `reducer_for`, but a max compares no floats."""
    if not (isinstance(pooling.operation, Max) and pooling.element.is_float):
        return reducer_for(pooling)
    return LargestAndIndexByBits(pooling) if pooling.has_indices else LargestByBits(pooling)
