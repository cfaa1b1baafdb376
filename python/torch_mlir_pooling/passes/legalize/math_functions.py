"""The signs and special cases of C's functions that IREE's approximations lose."""

from collections.abc import Callable, Sequence
from functools import partial
from math import e, log, log10, pi

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from ...emitters.arithmetic import constant, equals, greater, type_of
from ...ops.elements import Element
from ..mlir.torch_builder import copy_of, rewriting
from ..mlir.torch_values import producer

_IS = arith.CmpFPredicate


@rewriting(where=lambda op: op.name in _RULES and isinstance(op.result.type, ir.FloatType))
def mend_math_functions(op: ir.Operation) -> list[ir.Value] | None:
    return _RULES[op.name](op)


def _power(op: ir.Operation) -> list[ir.Value] | None:
    """IREE takes the logarithm of the base, unless the exponent is one of a few constants."""
    base, exponent = op.operands
    source = producer(exponent)
    is_constant = source is not None and source.name == "arith.constant"
    if source and is_constant and source.attributes["value"].value in (1, 2, 3, -1, 0.5, -0.5):
        return None

    def number(value: float) -> ir.Value:
        return arith.constant(base.type, value)

    def has_fraction(value: ir.Value) -> ir.Value:
        return arith.cmpf(_IS.UNE, math.floor(value), value)

    size = math.absf(base)
    power = math.powf(size, exponent)
    is_whole = arith.cmpf(_IS.OEQ, math.floor(exponent), exponent)
    is_odd = arith.andi(is_whole, has_fraction(arith.mulf(exponent, number(0.5))))
    power = arith.select(is_odd, math.copysign(power, base), power)
    is_finite = arith.cmpf(_IS.ONE, size, number(float("inf")))
    is_negative = arith.andi(arith.cmpf(_IS.OLT, base, number(0.0)), is_finite)
    power = arith.select(arith.cmpf(_IS.OEQ, size, number(1.0)), _unit(is_odd, base), power)
    power = arith.select(arith.andi(is_negative, has_fraction(exponent)), number(_NAN), power)
    return [arith.select(arith.cmpf(_IS.OEQ, exponent, number(0.0)), number(1.0), power)]


def _unit(is_odd: ir.Value, base: ir.Value) -> ir.Value:
    return arith.select(is_odd, base, arith.constant(base.type, 1.0))


def _arc_tangent(op: ir.Operation) -> list[ir.Value]:
    """IREE divides the operands, which gives NaN for two zeros or two infinities."""
    y, x = op.operands
    zero, one, infinity = (arith.constant(x.type, n) for n in (0.0, 1.0, float("inf")))
    is_diagonal = arith.cmpf(_IS.OEQ, math.absf(y), math.absf(x))
    is_origin = arith.andi(is_diagonal, arith.cmpf(_IS.OEQ, x, zero))
    is_corner = arith.andi(is_diagonal, arith.cmpf(_IS.OEQ, math.absf(x), infinity))
    run = arith.select(arith.ori(is_origin, is_corner), math.copysign(one, x), x)
    return [math.copysign(math.atan2(arith.select(is_corner, one, math.absf(y)), run), y)]


def _area(op: ir.Operation) -> list[ir.Value]:
    """IREE's `asinh` and `acosh` square their operand, which overflows or cancels."""
    x, kind = op.operands[0], op.result.type
    is_odd = op.name == "math.asinh"
    size = math.absf(x) if is_odd else arith.maximumf(x, arith.constant(kind, 0.0))
    near = _near_zero_or(math.asinh(size), size, (-1 / 6, 3 / 40)) if is_odd else math.acosh(size)
    far = arith.addf(math.log(size), arith.constant(kind, log(2)))
    is_far = arith.cmpf(_IS.OGT, size, arith.constant(kind, 2.0 ** (kind.width // 2 - 1)))
    found = arith.select(is_far, far, near)
    return [math.copysign(found, x) if is_odd else found]


def _cancelling(terms: Sequence[float], op: ir.Operation, is_odd: bool = True) -> list[ir.Value]:
    """IREE's or LLVM's form of it cancels near zero."""
    return [_near_zero_or(copy_of(op)[0], op.operands[0], terms, is_odd)]


def _near_zero_or(
    otherwise: ir.Value, x: ir.Value, terms: Sequence[float], is_odd: bool = True
) -> ir.Value:
    """`terms` are the factors that follow `x` in a series, of odd powers or of all."""
    step, series = arith.mulf(x, x) if is_odd else x, arith.constant(x.type, terms[-1])
    for term in reversed((1.0, *terms[:-1])):
        series = arith.addf(arith.mulf(series, step), arith.constant(x.type, term))
    limit = arith.constant(x.type, 1e-4 if isinstance(x.type, ir.F64Type) else 1 / 16)
    return arith.select(arith.cmpf(_IS.OLT, math.absf(x), limit), arith.mulf(series, x), otherwise)


def _decimal_logarithm(op: ir.Operation) -> list[ir.Value]:
    """IREE calls a function that it then cannot link."""
    return [arith.mulf(math.log(op.operands[0]), arith.constant(op.result.type, log10(e)))]


def _circular(op: ir.Operation) -> list[ir.Value] | None:
    """IREE takes off multiples of a rounded pi, which is wrong near a pole or for a large angle."""
    given, kind, f32 = op.operands[0], op.result.type, type_of(Element.F32)
    if kind.width > 32:
        return None
    angle = given if kind == f32 else arith.extf(f32, given)
    turns, rest = _quarter_turns(math.absf(angle))
    size = math.absf(rest)
    sine, cosine = math.copysign(math.sin(size), rest), math.cos(size)
    for bit in (1, 2):
        applies = equals(arith.andi(turns, _long(bit)), _long(bit))
        turned = (cosine, arith.negf(sine)) if bit == 1 else map(arith.negf, (sine, cosine))
        sine, cosine = map(partial(arith.select, applies), turned, (sine, cosine))
    sine = arith.mulf(sine, math.copysign(constant(1, Element.F32), angle))
    found = {"math.sin": sine, "math.cos": cosine}.get(op.name) or arith.divf(sine, cosine)
    return [found if kind == f32 else arith.truncf(kind, found)]


def _quarter_turns(angle: ir.Value) -> tuple[ir.Value, ir.Value]:
    """The nearest count of quarter turns in a positive f32, modulo 4, and the angle that is left.

    This is Payne and Hanek's reduction. Of the bits of 2/pi, those before a window that the
    exponent places only add whole turns, and 96 are enough for every f32.
    """
    bits = arith.extui(type_of(Element.I64), arith.bitcast(type_of(Element.I32), angle))
    digits = arith.ori(arith.andi(bits, _long(2**23 - 1)), _long(2**23))
    start = arith.subi(arith.shrui(bits, _long(23)), _long(120))
    shift, products = arith.subi(_long(32), arith.andi(start, _long(31))), []
    for word in range(3):
        pairs = [_long(_TWO_OVER_PI >> 32 * (6 - word - n) & 2**64 - 1) for n in range(5)]
        pair = pairs[0]
        for n in range(1, 5):
            pair = arith.select(greater(start, _long(32 * n - 1), Element.I64), pairs[n], pair)
        products.append(arith.muli(digits, arith.andi(arith.shrui(pair, shift), _long(2**32 - 1))))
    high, low = arith.shli(products[0], _long(32)), arith.shrui(products[2], _long(32))
    # In units of 2^-62 quarter turns.
    total = arith.addi(arith.addi(high, products[1]), low)
    turns = arith.shrui(arith.addi(total, _long(2**61)), _long(62))
    fraction = arith.shli(total, _long(2))
    # Not every GPU converts an i64, and the halves of a negative one would cancel.
    is_negative = greater(_long(0), fraction, Element.I64)
    fraction = arith.select(is_negative, arith.subi(_long(0), fraction), fraction)
    upper, lower = (
        arith.uitofp(angle.type, arith.trunci(type_of(Element.I32), half))
        for half in (arith.shrui(fraction, _long(32)), fraction)
    )
    rest = arith.addf(upper, arith.mulf(lower, constant(2**-32, Element.F32)))
    units = (constant(sign * pi / 2**33, Element.F32) for sign in (-1, 1))
    unit = arith.select(is_negative, *units)
    rest = arith.mulf(rest, unit)
    # This makes NaN of an infinity.
    rest = arith.addf(rest, arith.subf(angle, angle))
    is_small = arith.cmpf(_IS.OLT, angle, constant(pi / 4, Element.F32))
    return arith.select(is_small, _long(0), turns), arith.select(is_small, angle, rest)


def _long(number: int) -> ir.Value:
    return constant(number, Element.I64)


# The first 224 bits after the point.
_TWO_OVER_PI = 0xA2F9836E_4E441529_FC2757D1_F534DDC0_DB629599_3C439041_FE5163AB
_NAN = float("nan")
_RULES: dict[str, Callable[[ir.Operation], list[ir.Value] | None]] = {
    "math.powf": _power,
    "math.atan2": _arc_tangent,
    "math.log10": _decimal_logarithm,
    **dict.fromkeys(("math.sin", "math.cos", "math.tan"), _circular),
    "math.expm1": partial(_cancelling, (1 / 2, 1 / 6, 1 / 24, 1 / 120), is_odd=False),
    "math.log1p": partial(_cancelling, (-1 / 2, 1 / 3, -1 / 4, 1 / 5, -1 / 6), is_odd=False),
    "math.sinh": partial(_cancelling, (1 / 6, 1 / 120)),
    "math.atanh": partial(_cancelling, (1 / 3, 1 / 5)),
    **dict.fromkeys(("math.asinh", "math.acosh"), _area),
}
