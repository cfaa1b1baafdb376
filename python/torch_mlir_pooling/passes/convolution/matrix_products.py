"""A product with a constant matrix, as the pointwise convolution that it is.

A classifier's weights then stay 8-bit like the other layers', and are not widened at each call.
"""

from collections.abc import Container
from dataclasses import replace

from torch_mlir import ir

from ...emitters.linalg.tensors import channels_last
from ...errors import UnsupportedPoolingError
from ...ops.axes import Sliding
from ...ops.convolution import Convolution
from ...ops.elements import Element
from ...ops.frontends.steps import require
from ...ops.rules import Rules
from ...planner.convolution.choice import obstacle
from ...planner.targets.target import Target
from ..fusion import quantization
from ..fusion.arguments import stem_of, uncast, widens
from ..fusion.permutes import permutation_of, with_source_in_rows
from ..fusion.terms import IrTerms
from ..fusion.views import before_reshapes, sizes_of
from ..groups import Group, OrderedTensor
from ..mlir.torch_values import constant, declared, name_of, producer, shapes_agree
from ..pooling.onnx_operators import onnx_attributes, optional_operand
from .kernel_groups import with_epilogue
from .weights import read_weights

# By op, the positions of its source, its matrix and its bias.
MATRIX_PRODUCTS = {
    **{f"torch.aten.{name}": (0, 1, 2) for name in ("mm", "bmm", "matmul", "linear")},
    **dict.fromkeys(("onnx.MatMul", "onnx.Gemm"), (0, 1, 2)),
    "torch.aten.addmm": (1, 2, 0),
}


def matrix_group(
    op: ir.Operation, unfoldable: Container[ir.Operation], target: Target
) -> Group[Convolution]:
    """Raises `UnsupportedPoolingError` if no kernel takes one of `MATRIX_PRODUCTS`."""
    *factors, third = MATRIX_PRODUCTS[name_of(op)]
    (given, matrix), bias = (op.operands[n] for n in factors), optional_operand(op, third)
    attributes = {"alpha": 1, "beta": 1, "transA": 0, "transB": 0} | onnx_attributes(op)
    scales = attributes["alpha"], attributes["beta"], *map(constant, list(op.operands)[3:])
    shape, casts = sizes_of(given), [producer(given), producer(matrix)]
    # PyTorch's decomposition widens half types first, which the kernel does as it loads them.
    is_widened = all(map(widens, casts)) and casts[0] not in unfoldable
    given, matrix = map(uncast, (given, matrix)) if is_widened else (given, matrix)
    matrix, is_transposed, unused = _matrix(matrix)
    unused += filter(None, casts * is_widened)
    is_by_feature = is_transposed != bool(attributes["transB"] or "linear" in name_of(op))
    match shape, declared(matrix):
        case (batch, *lengths, int(width)), ([int(rows), int(columns)], Element() as element):
            features, channels = (rows, columns) if is_by_feature else (columns, rows)
        case _:
            raise UnsupportedPoolingError("it is not of a matrix")
    require(set(scales) == {1} and not attributes["transA"] and width == channels)
    require(rows * columns >= target.convolution.smallest_matrix and 0 not in (batch, *lengths))
    require(shapes_agree(declared(op.result)[0], (batch, *lengths, features)))
    require(bias is None or declared(bias)[0] in ([features], [1, features]))
    require(declared(given)[1] is element)
    rows_of, reshapes = before_reshapes(given, unfoldable)
    source, stored, between = quantization.dequantized_from(rows_of)
    operands = (OrderedTensor(source, channels_last(len(declared(source)[0] or ()))),)
    product = Convolution(batch, 1, channels, features, (), element, bias is not None, stored)
    require(not obstacle(product))
    group = Group(op, product, Rules(), operands, operands, (), (*reshapes, *between, *unused))
    order = channels_last(len(lengths) + 2)
    terms = IrTerms((batch, features, *lengths), order, group.rules, moves=True)
    group = with_epilogue(group, bias, unfoldable, terms)
    # The chain's reshapes regroup the rows, which the source is then read as.
    batch, _, *lengths = terms.shape
    axes = tuple(Sliding(length, kernel=1) for length in lengths)
    product = replace(group.description, batch=batch, axes=axes)
    taps = (..., *[None] * len(axes))
    weights = read_weights(product, matrix, lambda w: (w if is_by_feature else w.T)[taps])
    group = replace(group, description=product, weights=weights)
    return with_source_in_rows(group, unfoldable)


def _matrix(value: ir.Value) -> tuple[ir.Value, bool, list[ir.Operation]]:
    """The one matrix that a stack may repeat, whether it is transposed, and the ops since."""
    ops: list[ir.Operation] = []
    while len(shape := declared(value)[0] or []) > 2 and (op := producer(value)):
        is_repeat = stem_of(op).lower() in ("view", "reshape", "expand", "unsqueeze", "clone")
        if not is_repeat or (declared(op.operands[0])[0] or [])[-2:] != shape[-2:]:
            break
        value, ops = op.operands[0], [*ops, op]
    if (op := producer(value)) and permutation_of(op) == (1, 0):
        return op.operands[0], True, [*ops, op]
    return value, False, ops
