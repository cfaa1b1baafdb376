"""Writing `onnx.*` operators, as torch-mlir's importer does."""

from typing import Any

from numpy.typing import NDArray
from torch_mlir import ir

from ...mlir.diagnostics import with_op_name
from ...mlir.torch_dialect import value_tensor_type
from ...mlir.torch_values import name_of
from ...mlir.traversal import find_ops
from ..aten.torch_builder import (
    Rewrite,
    converted,
    element_of,
    like,
    replace_each,
)

# The numbers by which a `Cast` names its type. torch-mlir lacks that of int16.
_DATA_TYPES = {"f32": 1, "ui8": 2, "si8": 3, "si32": 6, "si64": 7, "f16": 10, "f64": 11, "bf16": 16}


def rewrite_operators(module: ir.Module, name: str, rule: Rewrite) -> None:
    ops = find_ops(module.operation, lambda op: name_of(op) == f"onnx.{name}")
    for op in ops:
        op.location = with_op_name(op.location, name_of(op))
    replace_each(ops, rule)


def operator(name: str, kind: ir.Type, *operands: ir.Value, **named: ir.Attribute) -> ir.Value:
    attributes = {f"torch.onnx.{key}": value for key, value in named.items()}
    attributes["name"] = ir.StringAttr.get(f"onnx.{name}")
    return ir.Operation.create("torch.operator", [kind], operands, attributes).result


def elementwise(name: str, first: ir.Value, *others: ir.Value) -> ir.Value:
    """The other operands are broadcast to the first."""
    return operator(name, first.type, first, *others)


def tensor_of(array: NDArray[Any]) -> ir.Value:
    value = ir.DenseElementsAttr.get(array, signless=False)
    kind = value_tensor_type(array.shape, str(value.type.element_type))
    return operator("Constant", kind, value=value)


def cast(value: ir.Value, element: str) -> ir.Value:
    if element_of(value) == element or element not in _DATA_TYPES:
        return converted(value, element)
    to = ir.IntegerAttr.get(ir.IntegerType.get_signed(64), _DATA_TYPES[element])
    return operator("Cast", like(value, element), value, to=to)
