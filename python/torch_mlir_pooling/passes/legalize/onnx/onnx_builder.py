"""Writing `onnx.*` operators, as torch-mlir's importer does."""

import contextlib
from collections.abc import Iterator
from typing import Any

from numpy.typing import NDArray
from torch_mlir import ir

from ...mlir.diagnostics import with_op_name
from ...mlir.torch_dialect import value_tensor_parts, value_tensor_type
from ...mlir.torch_values import name_of
from ...mlir.traversal import find_ops

# The numbers by which a `Cast` names its type.
_DATA_TYPES = {
    "f32": 1,
    "ui8": 2,
    "si8": 3,
    "si16": 5,
    "si32": 6,
    "si64": 7,
    "f16": 10,
    "f64": 11,
    "bf16": 16,
}


def operators(module: ir.Module, name: str) -> list[ir.Operation]:
    return find_ops(module.operation, lambda op: name_of(op) == f"onnx.{name}")


@contextlib.contextmanager
def before(op: ir.Operation) -> Iterator[None]:
    with ir.InsertionPoint(op), with_op_name(op.location, name_of(op)):
        yield


def replace(op: ir.Operation, result: ir.Value) -> None:
    op.result.replace_all_uses_with(result)
    op.erase()


def shape_of(value: ir.Value) -> list[int | None]:
    return value_tensor_parts(value.type)[0] or []


def element_of(value: ir.Value) -> str:
    return value_tensor_parts(value.type)[1] or ""


def operator(name: str, kind: ir.Type, *operands: ir.Value, **named: ir.Attribute) -> ir.Value:
    attributes = {f"torch.onnx.{key}": value for key, value in named.items()}
    attributes["name"] = ir.StringAttr.get(f"onnx.{name}")
    return ir.Operation.create("torch.operator", [kind], operands, attributes).result


def elementwise(name: str, first: ir.Value, *others: ir.Value) -> ir.Value:
    """The other operands are broadcast to the first."""
    return operator(name, first.type, first, *others)


def tensor_of(array: NDArray[Any]) -> ir.Value:
    value = ir.DenseElementsAttr.get(array, signless=False)
    return operator(
        "Constant", value_tensor_type(array.shape, str(value.type.element_type)), value=value
    )


def cast(value: ir.Value, element: str) -> ir.Value:
    if element_of(value) == element:
        return value
    to = ir.IntegerAttr.get(ir.IntegerType.get_signed(64), _DATA_TYPES[element])
    return operator("Cast", value_tensor_type(shape_of(value), element), value, to=to)


def torch_op(name: str, kind: ir.Type | str, *operands: ir.Value) -> ir.Value:
    result = ir.Type.parse(f"!torch.{kind}") if isinstance(kind, str) else kind
    return ir.Operation.create(f"torch.{name}", [result], operands).result


def integer(value: int) -> ir.Value:
    attributes = {"value": ir.IntegerAttr.get(ir.IntegerType.get_signless(64), value)}
    return ir.Operation.create(
        "torch.constant.int", [ir.Type.parse("!torch.int")], [], attributes
    ).result
