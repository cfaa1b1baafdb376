"""The signs and special cases of C's functions that IREE's approximations lose."""

from collections.abc import Callable
from functools import partial
from math import e, log10, pi

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from ...mlir.torch_values import producer
from ...mlir.traversal import find_ops
from .torch_builder import copy_of, replace_each

_IS = arith.CmpFPredicate


def mend_math_functions(module: ir.Module) -> None:
    ops = find_ops(module.operation, lambda op: op.name in _RULES)
    scalar_ops = [op for op in ops if isinstance(op.result.type, ir.FloatType)]
    replace_each(scalar_ops, lambda op: _RULES[op.name](op))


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
    is_negative = arith.andi(
        arith.cmpf(_IS.OLT, base, number(0.0)), arith.cmpf(_IS.ONE, size, number(float("inf")))
    )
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


def _area_sine(op: ir.Operation) -> list[ir.Value]:
    """IREE's formula cancels for a negative operand."""
    return [math.copysign(math.asinh(math.absf(op.operands[0])), op.operands[0])]


def _near_zero(second: float, third: float, op: ir.Operation) -> list[ir.Value] | None:
    """In f64, IREE's `expm1` and `log1p` cancel. These are the next terms of their series."""
    x, kind = op.operands[0], op.result.type
    if not isinstance(kind, ir.F64Type):
        return None
    series = arith.mulf(x, arith.constant(kind, third))
    for term in (second, 1.0):
        series = arith.mulf(x, arith.addf(series, arith.constant(kind, term)))
    is_small = arith.cmpf(_IS.OLT, math.absf(x), arith.constant(kind, 1e-4))
    return [arith.select(is_small, series, copy_of(op)[0])]


def _decimal_logarithm(op: ir.Operation) -> list[ir.Value]:
    """IREE calls a function that it then cannot link."""
    return [arith.mulf(math.log(op.operands[0]), arith.constant(op.result.type, log10(e)))]


def _circular(op: ir.Operation) -> list[ir.Value] | None:
    """IREE takes off multiples of a rounded pi, which is wrong near a pole or for a large angle."""
    angle, kind = op.operands[0], op.result.type
    if not isinstance(kind, ir.F32Type):
        return None
    turns = math.roundeven(arith.mulf(angle, arith.constant(kind, 2 / pi)))
    for part in _QUARTER_TURN:
        angle = arith.subf(angle, arith.mulf(turns, arith.constant(kind, part)))
    size = math.absf(angle)
    sine, cosine = math.copysign(math.sin(size), angle), math.cos(size)
    for period in (2.0, 4.0):
        share = arith.divf(turns, arith.constant(kind, period))
        applies = arith.cmpf(
            _IS.OGE, arith.subf(share, math.floor(share)), arith.constant(kind, 0.5)
        )
        turned = (cosine, arith.negf(sine)) if period == 2 else map(arith.negf, (sine, cosine))
        sine, cosine = map(partial(arith.select, applies), turned, (sine, cosine))
    return [{"math.sin": sine, "math.cos": cosine}.get(op.name) or arith.divf(sine, cosine)]


# Half of pi, in parts whose multiples f32 holds exactly.
_QUARTER_TURN = 1.5703125, 4.837512969970703125e-4, 7.54978995489188216e-8
_NAN = float("nan")
_RULES: dict[str, Callable[[ir.Operation], list[ir.Value] | None]] = {
    "math.powf": _power,
    "math.atan2": _arc_tangent,
    "math.log10": _decimal_logarithm,
    **dict.fromkeys(("math.sin", "math.cos", "math.tan"), _circular),
    "math.expm1": partial(_near_zero, 1 / 2, 1 / 6),
    "math.log1p": partial(_near_zero, -1 / 2, 1 / 3),
    "math.asinh": _area_sine,
}
