"""Writing Torch-dialect ops in place of others."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import torch

from ...emitters.linalg.generic import Input, generic
from ...emitters.linalg.tensors import Tensor, cast, tensor_type
from ...ops.sizes import Size
from .diagnostics import with_op_name
from .torch_dialect import (
    from_builtin_tensor,
    is_value_tensor,
    to_builtin_tensor,
    value_tensor_parts,
    value_tensor_type,
)
from .torch_values import name_of, producer
from .traversal import find_ops

FLOATS = ("f16", "bf16", "f32", "f64")
# PyTorch's numbers for the element types.
DTYPES = {
    name: n for n, name in enumerate(("ui8", "si8", "si16", "si32", "si64", "f16", "f32", "f64"))
}
DTYPES |= {"i1": 11, "bf16": 15}

# Gives the values that take the place of an op's results, or None to leave the op as it is.
Rewrite = Callable[[ir.Operation], Sequence[ir.Value] | None]


ModulePass = Callable[[ir.Module], None]


def rewriting(
    *names: str, where: Callable[[ir.Operation], bool] = lambda op: False
) -> Callable[[Rewrite], ModulePass]:
    """Makes a pass of a rule, for the ops with these names and for those `where` a test holds."""

    def as_pass(rule: Rewrite) -> ModulePass:
        @functools.wraps(rule)
        def run(module: ir.Module) -> None:
            with module.context:
                ops = find_ops(module.operation, lambda op: name_of(op) in names or where(op))
                replace_each(ops, rule)

        return run

    return as_pass


def replace_each(ops: Sequence[ir.Operation], rule: Rewrite) -> None:
    """An op with a tensor of unknown rank or type is left to torch-mlir."""
    for op in ops:
        tensors = [v for v in (*op.operands, *op.results) if is_value_tensor(v.type)]
        if any(None in value_tensor_parts(value.type) for value in tensors):
            continue
        if name_of(op).startswith("onnx."):
            op.location = with_op_name(op.location, name_of(op))
        with ir.InsertionPoint(op), op.location:
            values = rule(op)
        if values is not None:
            for result, value in zip(op.results, values, strict=True):
                result.replace_all_uses_with(value)
            op.erase()


def shape_of(value: ir.Value) -> list[int | None]:
    return value_tensor_parts(value.type)[0] or []


def element_of(value: ir.Value) -> str:
    return value_tensor_parts(value.type)[1] or ""


def like(value: ir.Value, element: str) -> ir.Type:
    return value_tensor_type(shape_of(value), element)


def entries(value: ir.Value) -> list[ir.Value] | None:
    op = producer(value)
    return list(op.operands) if op is not None and op.name == "torch.prim.ListConstruct" else None


def operand(given: Any) -> ir.Value:
    """A value, or a constant for a Python one. A list is one of integers."""
    match given:
        case ir.Value():
            return given
        case None:
            return torch.ConstantNoneOp().result
        case bool():
            return torch.ConstantBoolOp(given).result
        case int():
            return torch.ConstantIntOp(given).result
        case float():
            return torch.ConstantFloatOp(given).result
    kind = ir.Type.parse("!torch.list<int>")
    return torch.PrimListConstructOp(kind, list(map(operand, given))).result


def aten(name: str, kind: ir.Type, *operands: Any) -> ir.Value:
    return ir.Operation.create(f"torch.aten.{name}", [kind], list(map(operand, operands))).result


def operand_names(op: ir.Operation) -> list[str]:
    names = inspect.signature(type(op.opview).__init__).parameters
    return [name for name in names if name not in ("results", "loc", "ip")][-len(op.operands) :]


def copy_of(op: ir.Operation) -> list[ir.Value]:
    return list(op.clone().results)


def converted(value: ir.Value, element: str) -> ir.Value:
    if element_of(value) == element:
        return value
    return aten("to.dtype", like(value, element), value, DTYPES[element], False, False, None)


def scalar_type(element: str) -> ir.Type:
    """The builtin type of an element, which has no sign."""
    return ir.Type.parse(element.lstrip("su"))


def reinterpreted(value: ir.Value, element: str) -> ir.Value:
    """The same bits, under a type that differs at most in its sign."""
    return from_builtin_tensor(builtin(value), like(value, element))


def mapped(body: Callable[[ir.Value], ir.Value], element: str, value: ir.Value) -> ir.Value:
    """Apply scalar code to each element, for what no Torch op does rightly."""
    source = Tensor.of(builtin(value))
    empty = source.blank(scalar_type(element))
    (result,) = generic([Input(source)], [empty], lambda at: [body(at.inputs[0])])
    return from_builtin_tensor(result.value, like(value, element))


def builtin_type(value: ir.Value) -> ir.Type:
    return tensor_type(shape_of(value), scalar_type(element_of(value)))


def builtin(value: ir.Value) -> ir.Value:
    return to_builtin_tensor(value, builtin_type(value))


def in_place_of(old: ir.Value, value: ir.Value) -> ir.Value:
    """A builtin tensor, as a value of the type of `old`."""
    return from_builtin_tensor(cast(value, builtin_type(old)), old.type)


def _select(condition: ir.Value, if_true: ir.Value, if_false: ir.Value) -> ir.Value:
    step = torch.aten_mul_int(torch.aten_Int_bool(condition), torch.aten_sub_int(if_true, if_false))
    return torch.aten_add_int(if_false, step)


_BUILDERS: dict[str, Callable[..., ir.Value]] = {
    "+": torch.aten_add_int,
    "-": torch.aten_sub_int,
    "*": torch.aten_mul_int,
    "//": torch.aten_floordiv_int,
    "<=": torch.aten_le_int,
    "==": torch.aten_eq_int,
    "min": torch.prim_min_int,
    "max": torch.prim_max_int,
    "select": _select,
}


def torch_integers(sizes: Sequence[Size]) -> list[ir.Value]:
    """Sizes in terms of `Dimension`s, as Torch ops, which the host computes."""

    @functools.cache
    def emit(size: Size) -> ir.Value:
        if isinstance(size, int):
            return operand(size)
        if size.operator == "symbol":
            return torch.aten_size_int(size.operands[0].tensor, emit(size.operands[0].position))
        return _BUILDERS[size.operator](*map(emit, size.operands))

    return list(map(emit, sizes))


def item(scalar: ir.Value) -> ir.Value:
    """The integer that a tensor holds."""
    return aten("item", ir.Type.parse("!torch.int"), scalar)


def along(vector: ir.Value, axis: int, operand: ir.Value) -> ir.Value:
    """A parameter for each channel, shaped to broadcast along this axis of the operand."""
    sizes = shape_of(operand)
    shape = [shape_of(vector)[0], *[1] * (len(sizes) - 1 - axis % len(sizes))]
    wanted = [-1 if size is None else size for size in shape]
    return aten("view", value_tensor_type(shape, element_of(vector)), vector, wanted)


def combined(name: str, value: ir.Value, other: ir.Value, *rest: int) -> ir.Value:
    if not element_of(other):
        return aten(f"{name}.Scalar", value.type, value, other, *rest)
    overload = name if name.endswith("imum") else f"{name}.Tensor"
    return aten(overload, value.type, value, converted(other, element_of(value)), *rest)
