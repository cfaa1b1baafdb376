"""The quantizes and dequantizes of PT2E that no group took, as the arithmetic that defines them.

torch-mlir makes quantized tensors of them, which round otherwise and ignore the limits.
"""

from torch_mlir import ir

from ...mlir.torch_dialect import value_tensor_type
from ...mlir.torch_values import constant, name_of
from .torch_builder import aten, converted, element_of, like, rewrite, shape_of

_KINDS = ("per_tensor", "per_tensor.tensor", "per_tensor.tensor2", "per_channel")


def expand_quantized_decomposed(module: ir.Module) -> None:
    for name, rule in (("quantize", _quantized), ("dequantize", _dequantized)):
        rewrite(module, {f"torch.quantized_decomposed.{name}_{kind}" for kind in _KINDS}, rule)


def _quantized(op: ir.Operation) -> list[ir.Value]:
    source, (scale, zero_point), (lowest, highest) = (
        op.operands[0],
        _scaling(op),
        op.operands[-3:-1],
    )
    if element_of(scale):
        inverse = aten("reciprocal", scale.type, scale)
    else:
        inverse = aten("div.float", scale.type, 1.0, scale)
    steps = _apply("mul", converted(source, _float_type(op, scale)), inverse)
    steps = _apply("add", aten("round", steps.type, steps), zero_point, 1)
    if element_of(lowest):
        steps = _apply("minimum", _apply("maximum", steps, lowest), highest)
    else:
        steps = aten("clamp", steps.type, steps, lowest, highest)
    # NaN becomes 0, as the processor's conversion makes it in a narrow type.
    is_nan = aten("ne.Tensor", like(steps, "i1"), steps, steps)
    steps = aten("where.ScalarSelf", steps.type, is_nan, 0, steps)
    return [converted(converted(steps, "si32"), element_of(op.result))]


def _dequantized(op: ir.Operation) -> list[ir.Value]:
    steps, (scale, zero_point) = op.operands[0], _scaling(op)
    element = _float_type(op, scale) if _is_per_channel(op) else element_of(op.result)
    # PyTorch subtracts a zero point for each channel as integers, which wrap if their types agree.
    if not (_is_per_channel(op) and element_of(zero_point) == element_of(steps)):
        steps = converted(steps, element)
    if str(zero_point.type) != "!torch.none":
        steps = _apply("sub", steps, zero_point, 1)
    return [converted(_apply("mul", converted(steps, element), scale), element_of(op.result))]


def _is_per_channel(op: ir.Operation) -> bool:
    return name_of(op).endswith("per_channel")


def _float_type(op: ir.Operation, scale: ir.Value) -> str:
    return "f64" if _is_per_channel(op) and element_of(scale) == "f64" else "f32"


def _scaling(op: ir.Operation) -> list[ir.Value]:
    """The scale and the zero point, as numbers or as tensors that broadcast to the operand."""
    shape: list[int | None] = []
    if _is_per_channel(op):
        sizes = shape_of(op.operands[0])
        axis = constant(op.operands[3]) % len(sizes)
        shape = [sizes[axis], *[1] * (len(sizes) - 1 - axis)]
    wanted = [-1 if size is None else size for size in shape]
    return [
        aten("view", value_tensor_type(shape, element_of(v)), v, wanted) if element_of(v) else v
        for v in op.operands[1:3]
    ]


def _apply(name: str, value: ir.Value, other: ir.Value, *rest: int) -> ir.Value:
    if not element_of(other):
        return aten(f"{name}.Scalar", value.type, value, other, *rest)
    overload = name if name.endswith("imum") else f"{name}.Tensor"
    return aten(overload, value.type, value, converted(other, element_of(value)), *rest)
