"""A tensor that lists its elements, some of them constants, as shape arithmetic leaves it.

IREE stores each constant by a fill, and gets the range wrong when it merges neighbouring fills.
"""

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from ....emitters.indexing import index
from ...mlir.torch_values import producer
from ...mlir.traversal import find_ops
from .torch_builder import replace_each


def start_lists_from_constants(module: ir.Module) -> None:
    ops = find_ops(module.operation, lambda op: op.name == "tensor.from_elements")
    replace_each(ops, _as_insertions)


def _as_insertions(op: ir.Operation) -> list[ir.Value] | None:
    kind, known = op.result.type, list(map(_constant, op.operands))
    constants = [value for value in known if value is not None]
    # A list of indices is the shape of a `reshape`, which IREE reads in another way.
    if len(constants) < 2 or isinstance(kind.element_type, ir.IndexType):
        return None
    elements = [constants[0] if value is None else value for value in known]
    result = arith.ConstantOp(kind, ir.DenseElementsAttr.get(elements, kind)).result
    for place, operand, value in zip(np.ndindex(*kind.shape), op.operands, known, strict=True):
        if value is None:
            result = tensor.insert(operand, result, list(map(index, place)))
    return [result]


def _constant(value: ir.Value) -> ir.Attribute | None:
    op = producer(value)
    return op.attributes["value"] if op and op.name == "arith.constant" else None
