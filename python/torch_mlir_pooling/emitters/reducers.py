"""How the taps of a window become a result.

A reducer owns its identity, its combiner, its accumulator types and its final step, and with them
the rules for NaN and ties. A *state* has one value for each accumulator.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from ..description.elements import Element
from ..description.pooling import Average, Max, Norm, Numbering, Pooling, Spread, most_taps
from ..description.sizes import Size, flatten, product, select, unflatten
from . import arithmetic
from .arithmetic import constant, convert, lanes_of, splat
from .control import State
from .indexing import as_element, as_size
from .requantization import requantize


@dataclass(frozen=True)
class Reducer(ABC):
    pooling: Pooling

    @property
    @abstractmethod
    def accumulators(self) -> tuple[Element, ...]: ...

    @property
    def padding(self) -> float:
        """A source value that leaves every state as it is."""
        return 0

    @property
    def rounds(self) -> bool:
        """Whether a long chain of `combine` loses accuracy."""
        return False

    @abstractmethod
    def identity(self, lanes: int | None = None) -> State: ...

    def lift(self, value: ir.Value, position: Sequence[Size]) -> State:
        """The state of the one tap at these spatial coordinates."""
        return [convert(value, self.pooling.element, self.accumulators[0])]

    @abstractmethod
    def combine(self, earlier: State, later: State) -> State: ...

    def finish(self, state: State, point: Sequence[Size]) -> State:
        """The results at the logical coordinates `point`."""
        return [convert(state[0], self.accumulators[0], self.pooling.element)]

    @property
    def finishes_as_is(self) -> bool:
        return False


class Sum(Reducer):
    @property
    def accumulators(self) -> tuple[Element, ...]:
        return (self.pooling.element.widened,)

    @property
    def rounds(self) -> bool:
        return self.accumulators[0].is_float

    def identity(self, lanes: int | None = None) -> State:
        return [constant(0, self.accumulators[0], lanes)]

    def combine(self, earlier: State, later: State) -> State:
        return [arithmetic.add(earlier[0], later[0])]


class Mean(Sum):
    @property
    def divisor_element(self) -> Element:
        return self.accumulators[0]

    def finish(self, state: State, point: Sequence[Size]) -> State:
        divisor = self.pooling.divisor(point[-len(self.pooling.axes) :])
        return [
            self.divide(state[0], as_element(divisor, self.divisor_element, lanes_of(state[0])))
        ]

    def divide(self, total: ir.Value, divisor: ir.Value) -> ir.Value:
        quotient = arithmetic.divide(total, divisor)
        return convert(quotient, self.accumulators[0], self.pooling.element)


class QuantizedMean(Mean):
    """Sums distances from the zero point, so that padding stands for a real zero."""

    @property
    def accumulators(self) -> tuple[Element, ...]:
        largest_sum = 255 * most_taps(self.pooling.axes)
        fitting = (e for e in (Element.I16, Element.I32) if largest_sum <= e.highest)
        return (next(fitting, Element.I64),)

    @property
    def divisor_element(self) -> Element:
        return Element.F32

    @property
    def padding(self) -> float:
        assert self.pooling.requantization is not None
        return self.pooling.requantization.source.zero_point

    def lift(self, value: ir.Value, position: Sequence[Size]) -> State:
        zero_point = constant(self.padding, self.accumulators[0], lanes_of(value))
        return [arith.subi(super().lift(value, position)[0], zero_point)]

    def divide(self, total: ir.Value, divisor: ir.Value) -> ir.Value:
        assert self.pooling.requantization is not None
        steps = arith.divf(convert(total, self.accumulators[0], Element.F32), divisor)
        return requantize(steps, self.pooling.requantization)


class Shares(Sum):
    """The gradient of an average. A tap is a window's gradient, divided before it is added."""

    def lift(self, value: ir.Value, position: Sequence[Size]) -> State:
        divisor = as_element(self.pooling.divisor(position), self.accumulators[0], lanes_of(value))
        return self.divided(value, divisor)

    def divided(self, value: ir.Value, divisor: ir.Value) -> State:
        """`lift` for lanes that lie in different windows, and so bring their own divisors."""
        return [arithmetic.divide(super().lift(value, ())[0], divisor)]

    @property
    def finishes_as_is(self) -> bool:
        return self.accumulators[0] is self.pooling.element


@dataclass(frozen=True)
class PowerSum(Sum):
    order: float

    def _raised(self, value: ir.Value, exponent: float) -> ir.Value:
        if exponent == 1:
            return value
        if exponent == 2:
            return arith.mulf(value, value)
        if exponent == 1 / 2:
            return math.sqrt(value)
        return math.powf(value, constant(exponent, self.accumulators[0], lanes_of(value)))

    def lift(self, value: ir.Value, position: Sequence[Size]) -> State:
        return [self._raised(math.absf(super().lift(value, position)[0]), self.order)]

    def finish(self, state: State, point: Sequence[Size]) -> State:
        return super().finish([self._raised(state[0], 1 / self.order)], point)


class Largest(Reducer):
    @property
    def accumulators(self) -> tuple[Element, ...]:
        return (self.pooling.element.widened,)

    @property
    def padding(self) -> float:
        return self.pooling.element.lowest

    def identity(self, lanes: int | None = None) -> State:
        return [constant(self.padding, self.accumulators[0], lanes)]

    def combine(self, earlier: State, later: State) -> State:
        return [arithmetic.largest(earlier[0], later[0], self.accumulators[0])]

    @property
    def _rescales(self) -> bool:
        both = self.pooling.requantization
        return both is not None and not both.is_identity

    def finish(self, state: State, point: Sequence[Size]) -> State:
        both = self.pooling.requantization
        if both is None or not self._rescales:
            return super().finish(state, point)
        zero_point = constant(both.source.zero_point, Element.F32, lanes_of(state[0]))
        steps = arith.subf(convert(state[0], self.pooling.element, Element.F32), zero_point)
        return [requantize(steps, both)]

    @property
    def finishes_as_is(self) -> bool:
        return self.accumulators == self.pooling.result_elements and not self._rescales


class LargestAndIndex(Largest):
    """Keeps the first of tied maxima and the last NaN, given taps in row-major order.

    The index stays -1 until a tap beats the identity, so padding is never chosen.
    """

    @property
    def accumulators(self) -> tuple[Element, ...]:
        plane = product(self.pooling.lengths)
        narrow = isinstance(plane, int) and plane <= Element.I32.highest
        return (self.pooling.element.widened, Element.I32 if narrow else Element.I64)

    def identity(self, lanes: int | None = None) -> State:
        return [*super().identity(lanes), constant(-1, self.accumulators[1], lanes)]

    def lift(self, value: ir.Value, position: Sequence[Size]) -> State:
        offset = flatten(position, self.pooling.lengths)
        lifted = super().lift(value, position)
        return [*lifted, as_element(offset, self.accumulators[1], lanes_of(value))]

    def combine(self, earlier: State, later: State) -> State:
        wins = arithmetic.greater(later[0], earlier[0], self.accumulators[0])
        if self.pooling.element.is_float:
            wins = arith.ori(wins, arithmetic.is_nan(later[0]))
        return [arith.select(wins, new, old) for new, old in zip(later, earlier, strict=True)]

    def finish(self, state: State, point: Sequence[Size]) -> State:
        pooling, lanes = self.pooling, lanes_of(state[0])
        rank = len(pooling.axes)
        taps = [axis.taps(at) for axis, at in zip(pooling.axes, point[-rank:], strict=True)]
        first = flatten([tap.first for tap in taps], pooling.lengths)
        found = convert(state[1], self.accumulators[1], Element.I64)
        unbeaten = arithmetic.greater(constant(0, Element.I64, lanes), found, Element.I64)
        offset = arith.select(unbeaten, splat(as_element(first, Element.I64), lanes), found)
        if pooling.operation != Max(Numbering.PLANE):
            renumbered = self._in_tensor(as_size(offset), point[:-rank])
            # ONNX Runtime marks a window of padding alone with -1.
            for axis, tap in zip(pooling.axes, taps, strict=True):
                if axis.may_be_empty:
                    renumbered = select(tap.number < 1, -1, renumbered)
            offset = as_element(renumbered, Element.I64)
        return [*super().finish(state, point), offset]

    def _in_tensor(self, offset: Size, plane: Sequence[Size]) -> Size:
        lengths = self.pooling.lengths
        if self.pooling.operation == Max(Numbering.TENSOR_COLUMNS):
            offset = flatten(unflatten(offset, lengths)[::-1], lengths[::-1])
        return flatten(plane, self.pooling.batch) * product(lengths) + offset

    @property
    def finishes_as_is(self) -> bool:
        return False


def reducer_for(pooling: Pooling) -> Reducer:
    """The reducer of any pooling but a scatter."""
    match pooling.operation:
        case Average():
            return QuantizedMean(pooling) if pooling.requantization else Mean(pooling)
        case Norm(order):
            return PowerSum(pooling, order)
        case Spread():
            return Shares(pooling)
        case _:
            return LargestAndIndex(pooling) if pooling.has_indices else Largest(pooling)
