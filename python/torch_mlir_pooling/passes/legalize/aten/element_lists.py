"""A tensor of several dimensions that lists its elements, as shape arithmetic leaves it.

IREE stores each element by a fill, whose length is right only in one dimension.
"""

import math

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from ....emitters.indexing import index
from ...mlir.traversal import find_ops
from .torch_builder import replace_each


def flatten_element_lists(module: ir.Module) -> None:
    ops = find_ops(module.operation, lambda op: op.name == "tensor.from_elements")
    replace_each([op for op in ops if op.result.type.rank > 1 and len(op.operands) > 1], _flattened)


def _flattened(op: ir.Operation) -> list[ir.Value]:
    kind = op.result.type
    row = ir.RankedTensorType.get([math.prod(kind.shape)], kind.element_type)
    is_float = isinstance(kind.element_type, ir.FloatType)
    zero = (ir.FloatAttr if is_float else ir.IntegerAttr).get(kind.element_type, 0)
    # Unlike a flat list, insertions are not folded back into the reshape.
    result = arith.ConstantOp(row, ir.DenseElementsAttr.get_splat(row, zero)).result
    for place, operand in enumerate(op.operands):
        result = tensor.insert(operand, result, [index(place)])
    return [tensor.expand_shape(kind, result, [list(range(kind.rank))], [], kind.shape)]
