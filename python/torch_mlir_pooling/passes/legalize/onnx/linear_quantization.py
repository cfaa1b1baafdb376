"""`QuantizeLinear` and `DequantizeLinear` as arithmetic.

torch-mlir turns them into quantized tensors. It then reads unsigned zero points as signed, takes a
bias's scale for granted, and has no quantization along an axis.
"""

import numpy as np
from torch_mlir import ir

from ...mlir.torch_dialect import value_tensor_type
from ...pooling.onnx_operators import onnx_attributes, optional_operand
from ..aten.torch_builder import element_of, like, shape_of
from .onnx_builder import cast, elementwise, operator, rewrite_operators, tensor_of

# An int32 stands for a uint16, and loading has put a `Clip` after it.
_LIMITS = {"ui8": (0, 255), "si8": (-128, 127), "si16": (-32768, 32767), "si32": (-(2**24), 2**24)}


def expand_quantization(module: ir.Module) -> None:
    rewrite_operators(module, "DequantizeLinear", _dequantized)
    rewrite_operators(module, "QuantizeLinear", _quantized)


def _dequantized(op: ir.Operation) -> list[ir.Value]:
    scale, zero_point = _parameters(op)
    steps = elementwise("Sub", cast(op.operands[0], "f32"), zero_point)
    return [cast(elementwise("Mul", steps, scale), element_of(op.result))]


def _quantized(op: ir.Operation) -> list[ir.Value]:
    (scale, zero_point), stored = _parameters(op), element_of(op.result)
    steps = elementwise("Round", elementwise("Div", cast(op.operands[0], "f32"), scale))
    return [cast(_saturated(elementwise("Add", steps, zero_point), stored), stored)]


def _parameters(op: ir.Operation) -> list[ir.Value]:
    """The scale and the zero point, as floats that broadcast to the operand."""
    zero_point = optional_operand(op, 2) or tensor_of(np.zeros((), np.float32))
    rank, parameters = len(shape_of(op.operands[0])), []
    for given in (op.operands[1], zero_point):
        value = cast(given, "f32")
        if shape_of(value) and (later := rank - 1 - onnx_attributes(op).get("axis", 1) % rank):
            kind = value_tensor_type(shape_of(value) + [1] * later, "f32")
            value = operator("Unsqueeze", kind, value, tensor_of(np.arange(1, later + 1)))
        parameters.append(value)
    return parameters


def _saturated(steps: ir.Value, stored: str) -> ir.Value:
    """As integers. NaN becomes the lowest, as in ONNX Runtime."""
    lowest, highest = (tensor_of(np.array(limit, np.float32)) for limit in _LIMITS[stored])
    is_above = operator("Greater", like(steps, "i1"), steps, lowest)
    kept = operator("Where", steps.type, is_above, elementwise("Min", steps, highest), lowest)
    return cast(kept, "si32")
