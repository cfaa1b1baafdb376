"""The steps of an epilogue, on scalars and vectors alike."""

import math
from collections.abc import Callable

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith
from torch_mlir.dialects import math as math_ops

from ..ops.elements import Element
from ..ops.epilogue import (
    Add,
    Clamp,
    Convert,
    Curve,
    Dequantize,
    Derived,
    Divide,
    Epilogue,
    Fill,
    Leak,
    Operand,
    Quantize,
    Quantized,
    Scale,
    ScaleAndAdd,
    Step,
    Term,
)
from .arithmetic import constant, convert, equals, greater, lanes_of
from .curves import CURVES, multiply_add

# Gives an operand's elements for the lanes at hand, after its own steps.
Read = Callable[[Operand], ir.Value]


def _reads_nothing(operand: Operand) -> ir.Value:
    raise AssertionError(f"nothing supplies {operand}")


def apply(steps: Epilogue, value: ir.Value, read: Read = _reads_nothing) -> ir.Value:
    for step in steps:
        value = _applied(step, value, read)
    return value


def _applied(step: Step, value: ir.Value, read: Read) -> ir.Value:
    def term(given: Term) -> ir.Value:
        match given:
            case Operand():
                return read(given)
            case Derived(steps):
                return apply(steps, value, read)
        return constant(given, Element.F32, lanes_of(value))

    match step:
        case Scale(factor):
            return arith.mulf(value, term(factor))
        case Divide(divisor):
            return arith.divf(value, term(divisor))
        case Add(addend):
            return arith.addf(value, term(addend))
        case ScaleAndAdd(factor, addend):
            return multiply_add(value, term(factor), term(addend))
        case Leak(slope):
            is_positive = greater(value, term(0.0), Element.F32)
            return arith.select(is_positive, value, arith.mulf(value, term(slope)))
        case Fill(mask, where, number):
            return arith.select(equals(term(mask), term(float(where))), term(number), value)
        case Clamp(lowest, highest):
            if lowest != -math.inf:
                bound = term(lowest)
                value = arith.select(greater(bound, value, Element.F32), bound, value)
            if highest != math.inf:
                bound = term(highest)
                value = arith.select(greater(value, bound, Element.F32), bound, value)
            return value
        case Curve(name):
            return CURVES[name](value)
        case Convert(source, result):
            return convert(value, source, result)
        case Dequantize(stored):
            return arith.mulf(in_steps(value, stored.element, stored), term(stored.scale))
        case Quantize(stored):
            return _quantized(value, stored)


def _quantized(real: ir.Value, stored: Quantized) -> ir.Value:
    """With the float path's own f32 steps, so that ties round alike."""

    def number(value: float) -> ir.Value:
        return constant(value, Element.F32, lanes_of(real))

    if stored.by_reciprocal:
        scaled = arith.mulf(real, number(float(np.float32(1 / stored.scale))))
    else:
        scaled = arith.divf(real, number(stored.scale))
    lowest, highest = (number(end - stored.zero_point) for end in (stored.lowest, stored.highest))
    scaled = arith.select(arith.cmpf(arith.CmpFPredicate.OGT, scaled, lowest), scaled, lowest)
    scaled = arith.select(arith.cmpf(arith.CmpFPredicate.OLT, scaled, highest), scaled, highest)
    whole = arith.addf(math_ops.roundeven(scaled), number(stored.zero_point))
    return convert(convert(whole, Element.F32, Element.I32), Element.I32, stored.element)


def in_steps(loaded: ir.Value, element: Element, stored: Quantized | None = None) -> ir.Value:
    """As f32. Stored integers count from their zero point."""
    if not element.is_float:
        loaded, element = convert(loaded, element, Element.I32), Element.I32
    if stored and stored.zero_point:
        loaded = arith.subi(loaded, constant(stored.zero_point, Element.I32, lanes_of(loaded)))
    return convert(loaded, element, Element.F32)
