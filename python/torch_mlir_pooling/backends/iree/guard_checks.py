"""A signature's guards as assertions in the module, so that stock IREE checks them too."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import arith, cf, math, tensor

from ..arrays import entry_function
from ..calling.expressions import Expression, as_text
from ..calling.signature import Signature

_Integers, _Floats = arith.CmpIPredicate, arith.CmpFPredicate


def _comparison(integers: Any, floats: Any) -> tuple[Callable[..., ir.Value], ...]:
    return functools.partial(arith.cmpi, integers), functools.partial(arith.cmpf, floats)


def _floor_divide(dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    """Dividing by zero would kill the process. The guard that leads to it fails anyway."""
    is_zero = arith.cmpi(_Integers.eq, divisor, _number(0))
    return arith.floordivsi(dividend, arith.select(is_zero, _number(1), divisor))


def _remainder(dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    return arith.subi(dividend, arith.muli(_floor_divide(dividend, divisor), divisor))


def _floor_divide_floats(dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    return math.floor(arith.divf(dividend, divisor))


def _remainder_of_floats(dividend: ir.Value, divisor: ir.Value) -> ir.Value:
    return arith.subf(dividend, arith.mulf(_floor_divide_floats(dividend, divisor), divisor))


def _truncate(value: ir.Value) -> ir.Value:
    return _apply("if", [_apply("<", [value, _number(0)]), math.ceil(value), math.floor(value)])


# For each operation on numbers, how it is done on integers, if it can be, and how on floats.
_ARITHMETIC: dict[str, tuple[Any, ...]] = {
    "+": (arith.addi, arith.addf),
    "-": (arith.subi, arith.subf),
    "*": (arith.muli, arith.mulf),
    "/": (None, arith.divf),
    "//": (_floor_divide, _floor_divide_floats),
    "%": (_remainder, _remainder_of_floats),
    "**": (None, math.powf),
    "==": _comparison(_Integers.eq, _Floats.OEQ),
    "!=": _comparison(_Integers.ne, _Floats.UNE),
    "<": _comparison(_Integers.slt, _Floats.OLT),
    "<=": _comparison(_Integers.sle, _Floats.OLE),
    ">": _comparison(_Integers.sgt, _Floats.OGT),
    ">=": _comparison(_Integers.sge, _Floats.OGE),
    "max": (arith.maxsi, arith.maximumf),
    "min": (arith.minsi, arith.minimumf),
    "abs": (math.absi, math.absf),
    "float": (None, lambda value: value),
    "sqrt": (None, math.sqrt),
    "log2": (None, math.log2),
    # IREE's VM cannot make an f64 an integer, and a float holds any size exactly.
    "ceil": (None, math.ceil),
    "floor": (None, math.floor),
    "round": (None, math.roundeven),
    "trunc": (None, _truncate),
}


def assert_guards(module: ir.Module, signature: Signature) -> None:
    """Begin the entry function with an assertion for each guard."""
    function, names = entry_function(module), [slot.name for slot in signature.inputs]
    passed = (n for n, slot in enumerate(signature.inputs) if slot.kind != "constant")
    inputs: dict[int, Any] = {n: slot.value for n, slot in enumerate(signature.inputs)}
    inputs.update(zip(passed, function.arguments, strict=False))
    with module.context, function.location, ir.InsertionPoint.at_block_begin(function.entry_block):
        for guard in signature.guards:
            message = f"the program was exported for sizes where {as_text(guard, names)}"
            cf.assert_(_as_truth(_emit(guard, inputs)), message)


def _emit(expression: Expression, inputs: Mapping[int, Any]) -> ir.Value:
    match expression:
        case ["size", position, dimension]:
            size = tensor.dim(inputs[position], arith.constant(ir.IndexType.get(), dimension))
            return arith.index_cast(ir.IntegerType.get_signless(64), size)
        case ["value", position]:
            value = inputs[position]
            return value if isinstance(value, ir.Value) else _number(value)
        case [name, *operands]:
            return _apply(name, [_emit(operand, inputs) for operand in operands])
    return _number(expression)


def _apply(name: str, values: list[ir.Value]) -> ir.Value:
    match name:
        case "and" | "or":
            return functools.reduce(getattr(arith, f"{name}i"), map(_as_truth, values))
        case "not":
            return _apply("==", [values[0], _number(0)])
        case "if":
            return arith.select(_as_truth(values[0]), *_of_one_type(values[1:]))
    on_integers, on_floats = _ARITHMETIC[name]
    values = _of_one_type(values, as_floats=on_integers is None)
    operation = on_floats if _is_float(values[0]) else on_integers
    return functools.reduce(operation, values) if len(values) > 1 else operation(*values)


def _number(value: Any) -> ir.Value:
    if isinstance(value, float):
        return arith.constant(ir.F64Type.get(), value)
    return arith.constant(ir.IntegerType.get_signless(64), int(value))


def _is_float(value: ir.Value) -> bool:
    return isinstance(value.type, ir.FloatType)


def _as_truth(value: ir.Value) -> ir.Value:
    return value if value.type.width == 1 else _apply("!=", [value, _number(0)])


def _of_one_type(values: list[ir.Value], as_floats: bool = False) -> list[ir.Value]:
    """The values as i64, or as f64 if one is a float."""
    integer = ir.IntegerType.get_signless(64)
    values = [arith.extui(integer, value) if value.type.width == 1 else value for value in values]
    if not (as_floats or any(map(_is_float, values))):
        return values
    return [v if _is_float(v) else arith.sitofp(ir.F64Type.get(), v) for v in values]
