"""Keeping NaN in clamps, maxima and minima, which torch-mlir lowers to a compare and a select.

By now ReLU6, hardtanh, hardsigmoid and ONNX's `Clip` have all become these ops.
"""

import math

from torch_mlir import ir

from ..mlir.torch_builder import FLOATS, aten, converted, copy_of, element_of, like, rewriting
from ..mlir.torch_values import constant, only_element


@rewriting(*(f"torch.aten.{name}" for name in ("clamp", "clamp.Tensor", "maximum", "minimum")))
def keep_nan_in_bounds(op: ir.Operation) -> list[ir.Value] | None:
    element = element_of(op.result)
    if element not in FLOATS:
        return None
    (result,) = copy_of(op)
    for value in op.operands:
        known = only_element(value) if element_of(value) else constant(value)
        if known is not None and not math.isnan(known):
            continue
        if element_of(value) in FLOATS:
            is_nan = aten("ne.Tensor", like(value, "i1"), value, value)
            result = aten("where.self", result.type, is_nan, converted(value, element), result)
        elif known is not None:
            result = aten("add.Scalar", result.type, result, value, 1)
    return [result]
