"""Arithmetic on scalars and vectors alike."""

from fractions import Fraction

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from ..ops.elements import Element

_FLOAT_TYPES = {
    Element.F64: ir.F64Type,
    Element.F32: ir.F32Type,
    Element.F16: ir.F16Type,
    Element.BF16: ir.BF16Type,
}


def type_of(element: Element, lanes: int | None = None) -> ir.Type:
    """The signless scalar type of `element`, or a vector of `lanes` of them.

    A vector of bf16 is held as its bits, because LLVM would convert it lane by lane.
    """
    if lanes is not None and element is Element.BF16:
        element = Element.I16
    floating = _FLOAT_TYPES.get(element)
    scalar = floating.get() if floating else ir.IntegerType.get_signless(element.bits)
    return scalar if lanes is None else ir.VectorType.get([lanes], scalar)


def lanes_of(value: ir.Value) -> int | None:
    return value.type.shape[0] if isinstance(value.type, ir.VectorType) else None


def _is_float(value: ir.Value) -> bool:
    return isinstance(value.type.element_type if lanes_of(value) else value.type, ir.FloatType)


def constant(number: float, element: Element, lanes: int | None = None) -> ir.Value:
    scalar = type_of(element)
    if element.is_float:
        attribute = ir.FloatAttr.get(scalar, number)
    else:
        wraps = number >= 1 << (element.bits - 1)
        attribute = ir.IntegerAttr.get(scalar, int(number) - (wraps << element.bits))
    if lanes is not None:
        attribute = ir.DenseElementsAttr.get_splat(type_of(element, lanes), attribute)
    return arith.constant(type_of(element, lanes), attribute)


def splat(value: ir.Value, lanes: int | None) -> ir.Value:
    if lanes is None or lanes_of(value) is not None:
        return value
    return vector.broadcast(ir.VectorType.get([lanes], value.type), value)


def convert(value: ir.Value, source: Element, target: Element) -> ir.Value:
    if source is target or (source.bits == target.bits == 8):
        return value
    if lanes_of(value) is not None and Element.BF16 in (source, target):
        return _from_bf16_bits(value) if source is Element.BF16 else _to_bf16_bits(value)
    result = type_of(target, lanes_of(value))
    widens = target.bits > source.bits
    unsigned = source is Element.U8
    if source.is_float and target.is_float:
        return (arith.extf if widens else arith.truncf)(result, value)
    if source.is_float:
        return arith.fptosi(result, value)
    if target.is_float:
        return (arith.uitofp if unsigned else arith.sitofp)(result, value)
    if widens:
        return (arith.extui if unsigned else arith.extsi)(result, value)
    return arith.trunci(result, value)


def _from_bf16_bits(bits: ir.Value) -> ir.Value:
    lanes = lanes_of(bits)
    high = arith.shli(
        arith.extui(type_of(Element.I32, lanes), bits), constant(16, Element.I32, lanes)
    )
    return arith.bitcast(type_of(Element.F32, lanes), high)


def _to_bf16_bits(value: ir.Value) -> ir.Value:
    """Round f32 to the nearest, ties to even."""
    lanes = lanes_of(value)
    shift, one, half, nan = (constant(n, Element.I32, lanes) for n in (16, 1, 0x7FFF, 0x7FC00000))
    bits = arith.bitcast(type_of(Element.I32, lanes), value)
    rounded = arith.addi(arith.addi(bits, half), arith.andi(arith.shrui(bits, shift), one))
    high = arith.shrui(arith.select(is_nan(value), nan, rounded), shift)
    return arith.trunci(type_of(Element.I16, lanes), high)


def add(left: ir.Value, right: ir.Value) -> ir.Value:
    return (arith.addf if _is_float(left) else arith.addi)(left, right)


def divide(dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    """Float division, or 64-bit division that truncates toward zero."""
    if _is_float(dividend):
        return arith.divf(dividend, divisor)
    # The lowest integer over -1 traps on x86, so -1 multiplies instead.
    lanes = lanes_of(dividend)
    negates = arith.cmpi(arith.CmpIPredicate.eq, divisor, constant(-1, Element.I64, lanes))
    quotient = arith.divsi(
        dividend, arith.select(negates, constant(1, Element.I64, lanes), divisor)
    )
    return arith.select(negates, arith.muli(dividend, divisor), quotient)


def divide_by_constant(dividend: ir.Value, divisor: int, element: Element) -> ir.Value:
    """A vector of floats over an integer, in two fast instructions where a division takes many.

    The reciprocal is split into a head and a tail. With a fused multiply-add their products sum to
    the correctly rounded quotient, since no quotient by a small integer lies near a rounding tie.
    """
    lanes, number = lanes_of(dividend), np.dtype(element.value).type
    if abs(divisor).bit_count() <= 1 or abs(divisor) >= 2**20:
        return arith.divf(dividend, constant(divisor, element, lanes))
    # The head falls short, so that the tail has its sign and an infinity stays one.
    head = float(np.nextafter(number(1 / divisor), number(0)))
    tail = float(Fraction(1, divisor) - Fraction(head))
    fused = arith.FastMathFlags.contract
    correction = arith.mulf(dividend, constant(tail, element, lanes))
    estimate = arith.mulf(dividend, constant(head, element, lanes), fastmath=fused)
    return arith.addf(estimate, correction, fastmath=fused)


def greater(left: ir.Value, right: ir.Value, element: Element) -> ir.Value:
    if element.is_float:
        return arith.cmpf(arith.CmpFPredicate.OGT, left, right)
    unsigned = element is Element.U8
    return arith.cmpi(arith.CmpIPredicate.ugt if unsigned else arith.CmpIPredicate.sgt, left, right)


def equals(left: ir.Value, right: ir.Value) -> ir.Value:
    if _is_float(left):
        return arith.cmpf(arith.CmpFPredicate.OEQ, left, right)
    return arith.cmpi(arith.CmpIPredicate.eq, left, right)


def is_nan(value: ir.Value) -> ir.Value:
    return arith.cmpf(arith.CmpFPredicate.UNO, value, value)


def largest(left: ir.Value, right: ir.Value, element: Element) -> ir.Value:
    """The larger value; a NaN wins."""
    if element.is_float:
        # Ordering the two zeros would double the instructions on x86.
        return arith.maximumf(left, right, fastmath=arith.FastMathFlags.nsz)
    return (arith.maxui if element is Element.U8 else arith.maxsi)(left, right)
