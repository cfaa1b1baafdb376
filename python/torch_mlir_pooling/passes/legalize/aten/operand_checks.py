"""Checks of the values that PyTorch and ONNX Runtime raise an error for.

torch-mlir's own are inside loops, where IREE drops them. A bad index would then touch stray memory,
and a zero divisor would kill the process. IREE may start on an op before a check has failed, so the
op is also given values that are harmless.
"""

from collections.abc import Callable
from functools import partial

from torch_mlir import ir
from torch_mlir.dialects import torch

from ...mlir.diagnostics import location_text, op_name_in
from ...mlir.torch_dialect import is_value_tensor, value_tensor_type
from ...mlir.torch_values import constant, name_of, producer
from ...mlir.traversal import find_ops
from .torch_builder import aten, element_of, entries, like, operand, replace_each, shape_of

# Other ops may be decomposed into these as well, but then the indices are not the user's.
_TAKES_INDICES = ("index", "embedding", "gather", "scatter", "take", "put", "loss", "entropy")


def check_operands(module: ir.Module) -> None:
    variable = _variable_tensors(module)
    ops = find_ops(module.operation, lambda op: op.name in _RULES)
    replace_each(ops, lambda op: _RULES[op.name](op, variable))


def _variable_tensors(module: ir.Module) -> set[ir.Value]:
    """The values that depend on the contents of an input, and not just on its sizes."""
    variable = set()
    for op in find_ops(module.operation, lambda op: op.name != "torch.aten.size.int"):
        if op.regions or any(v in variable or producer(v) is None for v in op.operands):
            variable.update(op.results)
    functions = find_ops(module.operation, lambda op: op.name == "func.func")
    return variable | {v for op in functions for block in op.regions[0] for v in block.arguments}


def _require_none(bad: ir.Value, op: ir.Operation, complaint: str) -> None:
    count = aten("item", operand(0).type, aten("sum", value_tensor_type([], "si64"), bad, None))
    message = f"{location_text(op.location, folder=False)}: '{_user_op(op)}' op: {complaint}"
    torch.RuntimeAssertOp(aten("eq.int", operand(True).type, count, 0), message)


def _user_op(op: ir.Operation) -> str:
    return op_name_in(op.location) or name_of(op)


def _static_size(op: ir.Operation, axis: int) -> int | None:
    return (shape_of(op.operands[0]) or [1])[axis]


def _size(op: ir.Operation, axis: int) -> ir.Value:
    if (known := _static_size(op, axis)) is not None:
        return operand(known)
    return aten("size.int", operand(0).type, op.operands[0], axis)


def _in_range(op: ir.Operation, places: ir.Value, axis: int, from_end: bool) -> ir.Value:
    is_users = any(word in _user_op(op).lower() for word in _TAKES_INDICES)
    if not is_users or not element_of(places).startswith("si") or 0 in shape_of(places):
        return places
    integer, known, size = operand(0).type, _static_size(op, axis), _size(op, axis)
    lowest = aten("sub.int", integer, 0, size) if from_end else 0
    kept = aten("clamp", places.type, places, lowest, aten("sub.int", integer, size, 1))
    length = "its size" if known is None else f"the size {known}"
    complaint = f"an index is out of range for dimension {axis}, which has {length}"
    _require_none(aten("ne.Tensor", like(places, "i1"), kept, places), op, complaint)
    return kept


def _check_indices(position: int, op: ir.Operation, variable: set[ir.Value]) -> None:
    """The axis is the operand before the indices, or else the first."""
    axis = constant(op.operands[1]) if position == 2 else 0
    if axis is not None and op.operands[position] in variable:
        op.operands[position] = _in_range(op, op.operands[position], axis, from_end=False)


def _check_index_list(op: ir.Operation, variable: set[ir.Value]) -> None:
    if op.operands[1] in variable and (given := entries(op.operands[1])):
        kept = [_in_range(op, v, n, True) if v in variable else v for n, v in enumerate(given)]
        op.operands[1] = torch.PrimListConstructOp(op.operands[1].type, kept).result


def _check_targets(op: ir.Operation, variable: set[ir.Value]) -> None:
    """torch-mlir's scatter does not count a negative index from the end."""

    def from_start(axis: int, places: ir.Value) -> ir.Value:
        if not (is_value_tensor(places.type) and element_of(places).startswith("si")):
            return places
        is_negative = aten("lt.Scalar", like(places, "i1"), places, 0)
        wrapped = aten("add.Scalar", places.type, places, _size(op, axis), 1)
        return aten("where.self", places.type, is_negative, wrapped, places)

    _check_index_list(op, variable)
    if given := entries(op.operands[1]):
        targets = [from_start(axis, places) for axis, places in enumerate(given)]
        op.operands[1] = torch.PrimListConstructOp(op.operands[1].type, targets).result


def _check_divisor(op: ir.Operation, variable: set[ir.Value]) -> None:
    divisor = op.operands[1]
    if divisor in variable and all(element_of(v).startswith("si") for v in (divisor, op.result)):
        is_zero = aten("eq.Scalar", like(divisor, "i1"), divisor, 0)
        _require_none(is_zero, op, "an integer is divided by zero")
        op.operands[1] = aten("add.Tensor", divisor.type, divisor, is_zero, 1)


_OPS_OF_RULE: dict[Callable[[ir.Operation, set[ir.Value]], None], list[str]] = {
    partial(_check_indices, 1): ["embedding"],
    partial(_check_indices, 2): [
        *("index_select", "gather", "scatter.src", "scatter_add", "scatter_reduce.two")
    ],
    _check_index_list: ["index.Tensor_hacked_twin"],
    _check_targets: ["index_put.hacked_twin"],
    _check_divisor: ["div.Tensor", "div.Tensor_mode", "remainder.Tensor", "fmod.Tensor"],
}
_RULES = {f"torch.aten.{name}": rule for rule, names in _OPS_OF_RULE.items() for name in names}
