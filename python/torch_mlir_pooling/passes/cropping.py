"""Cutting off the input that a strided convolution of any rank never reads.

IREE refuses an axis with one output if any of its input is left over, as happens in the last layers
of a network on a small image.
"""

from torch_mlir import ir
from torch_mlir.dialects import linalg

from ..emitters.linalg.tensors import Tensor
from ..ops.rules import INT32_MAX
from .mlir.traversal import find_ops


def crop_convolution_inputs(module: ir.Module) -> None:
    """Takes a linalg-on-tensors module."""
    for op in find_ops(module.operation, linalg.isa_convolution_op):
        with module.context, op.location, ir.InsertionPoint(op):
            if cropped := _cropped_lengths(op):
                whole = Tensor.of(op.operands[0])
                read = tuple(cropped.get(n, length) for n, length in enumerate(whole.shape))
                op.operands[0] = whole.sliced((0,) * len(read), read).value


def _cropped_lengths(op: ir.Operation) -> dict[int, int]:
    """By dimension, how much of the input the op's loops reach, where that is not all of it."""
    source_map, *other_maps = (found.value for found in linalg.get_indexing_maps(op))
    # A dynamic loop is taken to reach past any static dimension.
    last = [0] * source_map.n_dims
    for operand, access in zip(list(op.operands)[1:], other_maps, strict=True):
        for dimension, loop in enumerate(access.results):
            count = operand.type.shape[dimension]
            last[ir.AffineDimExpr(loop).position] = count - 1 if count > 0 else INT32_MAX
    corner = ir.AffineMap.get(0, 0, [ir.AffineConstantExpr.get(value) for value in last])
    reached = [ir.AffineConstantExpr(at.compose(corner)).value + 1 for at in source_map.results]
    lengths = op.operands[0].type.shape
    return {n: length for n, length in enumerate(reached) if length < lengths[n]}
