"""Loading's own ops that compute with sizes, as Torch ops, whose integers the host computes."""

import operator
from collections.abc import Callable

from torch_mlir import ir
from torch_mlir.dialects import torch

from ..ops.sizes import Size, equal, maximum, minimum, select, symbol
from .fusion.arguments import stem_of
from .mlir.diagnostics import location_text
from .mlir.torch_builder import aten, item, operand, rewriting, shape_of, torch_integers
from .mlir.torch_values import Dimension
from .pooling.onnx_operators import onnx_attributes


@rewriting("onnx.Sizes", "onnx.Require", "onnx.AssignRows")
def lower_size_ops(op: ir.Operation) -> list[ir.Value]:
    """Before grouping, since they read tensors only for their sizes."""
    return {"Sizes": _sizes, "Require": _require, "AssignRows": _assign_rows}[stem_of(op)](op)


_OPERATORS: dict[str, Callable[[Size, Size], Size]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "min": minimum,
    "max": maximum,
    "broadcast": lambda first, second: select(equal(first, 1), second, first),
}


def _sizes(op: ir.Operation) -> list[ir.Value]:
    """Its formulas are in postfix, where `2.3` is the size of the axis 3 of the operand 2."""
    stack: list[Size] = []
    for word in onnx_attributes(op)["postfix"].split():
        if word in _OPERATORS:
            stack[-2:] = [_OPERATORS[word](*stack[-2:])]
        else:
            number, _, axis = word.partition(".")
            size = symbol(Dimension(op.operands[int(number)], int(axis))) if axis else int(word)
            stack.append(size)
    if not shape_of(op.result):
        return [torch.prim_NumToTensor_Scalar(op.result.type, *torch_integers(stack))]
    return [aten("tensor", op.result.type, torch_integers(stack), None, None, False)]


def _require(op: ir.Operation) -> list[ir.Value]:
    message = f"{location_text(op.location, folder=False)}: {onnx_attributes(op)['message']}"
    torch.RuntimeAssertOp(torch.aten_ne_int(item(op.operands[1]), operand(0)), message)
    return [op.operands[0]]


def _assign_rows(op: ir.Operation) -> list[ir.Value]:
    """IREE's compiler would take exponential time over a chain of slices and concatenations."""
    rows, updates, *ends = op.operands
    return [aten("slice_scatter", op.result.type, rows, updates, 0, *map(item, ends), 1)]
