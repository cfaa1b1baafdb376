"""Reading the `onnx.*` operators that torch-mlir's importer writes."""

from dataclasses import replace
from typing import Any

from torch_mlir import ir

from ...emitters.linalg.tensors import Order, logical, row_major
from ...errors import UnsupportedPoolingError
from ...ops.frontends import onnx
from ...ops.frontends.call import Opaque, TensorSpec
from ...ops.pooling import Pooling
from ...ops.sizes import symbol
from ..groups import Group, OrderedTensor, Scaling, ordered_results
from ..mlir.torch_values import Item, contents, declared, name_of, plain, producer, tensor_spec

PREFIX = "onnx."
_ATTRIBUTE_PREFIX = "torch.onnx."
_OPSET = "torch.onnx_meta.opset_version"
_HIGHEST_RANK = 64


def onnx_function(op: ir.Operation) -> ir.Operation | None:
    """The function round `op`, if that was imported from an ONNX model."""
    while op is not None and _OPSET not in op.attributes:
        op = op.parent
    return op


def onnx_opset(op: ir.Operation) -> int | None:
    function = onnx_function(op)
    return None if function is None else int(function.attributes[_OPSET].value)


def onnx_attributes(op: ir.Operation) -> dict[str, Any]:
    named = (op.attributes[position] for position in range(len(op.attributes)))
    return {
        entry.name.removeprefix(_ATTRIBUTE_PREFIX): plain(entry.attr)
        for entry in named
        if entry.name.startswith(_ATTRIBUTE_PREFIX)
    }


def optional_operand(op: ir.Operation, position: int) -> ir.Value | None:
    """An input of a node, or None if the node leaves it out."""
    if position >= len(op.operands):
        return None
    operand = op.operands[position]
    is_absent = _is_none(operand) and not name_of(producer(operand)).startswith(PREFIX)
    return None if is_absent else operand


def read_onnx(op: ir.Operation, indices: bool) -> Group[Pooling]:
    """Describe one of `onnx.OPS`. `indices` says whether anything reads a second result."""
    name, attributes = name_of(op).removeprefix(PREFIX), onnx_attributes(op)
    inputs = onnx_inputs(op)
    order: Order = ()
    if inputs and isinstance(source := inputs[0], TensorSpec):
        order = row_major(source.shape)
        if attributes.get("channels_last") and len(order) > 2:
            order = (0, *order[2:], 1)
        inputs[0] = replace(source, shape=tuple(logical(source.shape, order)))
    node = onnx.Node(name, inputs, attributes, _contents(op, name), indices, onnx_opset(op))
    match = onnx.describe(node)
    operands = tuple(OrderedTensor(op.operands[position], order) for position in match.operands)
    results = ordered_results(op, match.pooling, order)
    for number, ordered in enumerate(results):
        if unknown := _unknown_type(ordered.value, needs_rank=True):
            raise UnsupportedPoolingError(f"result {number} {unknown.reason}")
    if name.startswith("QLinear") and match.pooling.element.is_float:
        operands = (replace(operands[0], scaling=_scaling(op, 1)),)
        results = (replace(results[0], scaling=_scaling(op, 3)),)
    return Group(op, match.pooling, match.rules, operands, operands, results)


def _is_none(value: ir.Value) -> bool:
    return str(value.type) == "!torch.none"


def _unknown_type(value: ir.Value, needs_rank: bool) -> Opaque | None:
    """The importer writes an unknown type as none, and an unknown rank as rank 0."""
    if _is_none(value):
        return Opaque(f"has no known type: ONNX infers none for '{name_of(producer(value))}'")
    if needs_rank and declared(value)[0] == []:
        return Opaque(f"has type {value.type}, which is how the importer writes an unknown rank")
    return None


def onnx_inputs(op: ir.Operation) -> list[TensorSpec | Opaque | None]:
    return [_input(op, position) for position in range(len(op.operands))]


def _input(op: ir.Operation, position: int) -> TensorSpec | Opaque | None:
    operand = optional_operand(op, position)
    if operand is None:
        return None
    is_pooled = position == 0 or name_of(op) == "onnx.MaxUnpool"
    return _unknown_type(operand, needs_rank=is_pooled) or tensor_spec(operand)


def _contents(op: ir.Operation, name: str) -> dict[int, list[Any]]:
    """The elements of the small inputs: scales, zero points and an output shape."""
    given = {
        position: contents(operand) for position, operand in enumerate(op.operands) if position
    }
    found = {position: known for position, known in given.items() if known is not None}
    if name == "MaxUnpool" and len(op.operands) > 2 and 2 not in found:
        match declared(op.operands[2])[0]:
            case [int(count)]:
                items = range(min(count, _HIGHEST_RANK))
                found[2] = [symbol(Item(op.operands[2], position)) for position in items]
    return found


def _scaling(op: ir.Operation, position: int) -> Scaling:
    zero_point = optional_operand(op, position + 1)
    return Scaling(op.operands[position], 0 if zero_point is None else zero_point)
