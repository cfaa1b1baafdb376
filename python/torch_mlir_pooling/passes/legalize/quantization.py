"""The quantizes and dequantizes that no group took, as the arithmetic that defines them.

torch-mlir makes quantized tensors of them. Those round otherwise, ignore PyTorch's limits, read
unsigned zero points as signed, take a bias's scale for granted, and have no axis for ONNX.
A scale or a zero point is a number, or a tensor that broadcasts.
"""

from collections.abc import Sequence
from typing import Any

from torch_mlir import ir

from ..mlir.torch_builder import (
    along,
    aten,
    combined,
    converted,
    element_of,
    like,
    operand,
    rewriting,
    shape_of,
)
from ..mlir.torch_dialect import value_tensor_type
from ..mlir.torch_values import constant, name_of
from ..pooling.onnx_operators import onnx_attributes, optional_operand

_KINDS = ("per_tensor", "per_tensor.tensor", "per_tensor.tensor2", "per_channel")
# An int32 stands for a uint16, and loading has put a `Clip` after it.
_LIMITS = {"ui8": (0, 255), "si8": (-128, 127), "si16": (-32768, 32767), "si32": (-(2**24), 2**24)}


@rewriting(*(f"torch.quantized_decomposed.quantize_{kind}" for kind in _KINDS))
def expand_quantize(op: ir.Operation) -> list[ir.Value]:
    scale, zero_point = _scaling(op)
    if element_of(scale):
        inverse = aten("reciprocal", scale.type, scale)
    else:
        inverse = aten("div.float", scale.type, 1.0, scale)
    steps = combined("mul", converted(op.operands[0], _float_type(op, scale)), inverse)
    # NaN becomes 0, as the processor's conversion makes it in a narrow type.
    return [_stored(steps, zero_point, list(op.operands)[-3:-1], 0, element_of(op.result))]


@rewriting(*(f"torch.quantized_decomposed.dequantize_{kind}" for kind in _KINDS))
def expand_dequantize(op: ir.Operation) -> list[ir.Value]:
    steps, (scale, zero_point) = op.operands[0], _scaling(op)
    element = _float_type(op, scale) if _is_per_channel(op) else element_of(op.result)
    # PyTorch subtracts a zero point for each channel as integers, which wrap if their types agree.
    if not (_is_per_channel(op) and element_of(zero_point) == element_of(steps)):
        steps = converted(steps, element)
    shift = None if str(zero_point.type) == "!torch.none" else zero_point
    return [converted(_real(steps, shift, scale, element), element_of(op.result))]


def _is_per_channel(op: ir.Operation) -> bool:
    return name_of(op).endswith("per_channel")


def _float_type(op: ir.Operation, scale: ir.Value) -> str:
    return "f64" if _is_per_channel(op) and element_of(scale) == "f64" else "f32"


def _scaling(op: ir.Operation) -> list[ir.Value]:
    """The scale and the zero point, as numbers or as tensors that broadcast to the operand."""
    source, axis = op.operands[0], constant(op.operands[3])

    def shaped(value: ir.Value) -> ir.Value:
        if _is_per_channel(op):
            return along(value, axis, source)
        return aten("view", value_tensor_type([], element_of(value)), value, [])

    return [shaped(value) if element_of(value) else value for value in op.operands[1:3]]


@rewriting("onnx.DequantizeLinear")
def expand_dequantize_linear(op: ir.Operation) -> list[ir.Value]:
    (scale, zero_point), steps = _parameters(op), converted(op.operands[0], "f32")
    return [converted(_real(steps, zero_point, scale, "f32"), element_of(op.result))]


@rewriting("onnx.QuantizeLinear")
def expand_quantize_linear(op: ir.Operation) -> list[ir.Value]:
    (scale, zero_point), element = _parameters(op), element_of(op.result)
    steps, limits = combined("div", converted(op.operands[0], "f32"), scale), _LIMITS[element]
    # NaN becomes the lowest integer, as in ONNX Runtime.
    return [_stored(steps, zero_point, list(map(operand, limits)), limits[0], element)]


def _parameters(op: ir.Operation) -> list[Any]:
    """The scale, and the zero point if there is one."""
    axis, given = onnx_attributes(op).get("axis", 1), (op.operands[1], optional_operand(op, 2))
    floats = [value and converted(value, "f32") for value in given]
    return [along(v, axis, op.operands[0]) if v and shape_of(v) else v for v in floats]


def _stored(
    steps: ir.Value, zero_point: ir.Value | None, limits: Sequence[ir.Value], nan: int, element: str
) -> ir.Value:
    """Real numbers of steps, rounded, shifted and saturated."""
    steps = aten("round", steps.type, steps)
    steps = steps if zero_point is None else combined("add", steps, zero_point, 1)
    is_nan = aten("ne.Tensor", like(steps, "i1"), steps, steps)
    if element_of(limits[0]):
        steps = combined("minimum", combined("maximum", steps, limits[0]), limits[1])
    else:
        steps = aten("clamp", steps.type, steps, *limits)
    steps = aten("where.ScalarSelf", steps.type, is_nan, nan, steps)
    return converted(converted(steps, "si32"), element)


def _real(steps: ir.Value, zero_point: ir.Value | None, scale: ir.Value, element: str) -> ir.Value:
    """The zero point is subtracted in the type of `steps`, and the product has this one."""
    steps = steps if zero_point is None else combined("sub", steps, zero_point, 1)
    return combined("mul", converted(steps, element), scale)
