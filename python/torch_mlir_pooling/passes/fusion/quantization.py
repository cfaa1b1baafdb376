"""The one matcher of quantization: ONNX's spelling, PyTorch's export and torch-mlir's own."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from ...ops.elements import Element
from ...ops.epilogue import Quantized
from ...ops.frontends import quantization
from .. import constants
from ..mlir.torch_values import (
    constant,
    declared,
    name_of,
    only_element,
    producer,
    shapes_agree,
    stored_element,
)
from ..pooling.aten_operators import MAKE_QUANTIZED, QUANTIZE, scaling_of
from ..pooling.onnx_operators import onnx_attributes, optional_operand

_EXPORTED = "torch.quantized_decomposed.{}_per_{}"
_KINDS = ("tensor", "tensor.tensor", "channel")
_MAKE_PER_CHANNEL = "torch.aten._make_per_channel_quantized_tensor"

DEQUANTIZERS = {
    *("onnx.DequantizeLinear", "torch.aten.dequantize.self", "torch.aten.dequantize.tensor"),
    *(_EXPORTED.format("dequantize", kind) for kind in _KINDS),
}
QUANTIZERS = {
    *("onnx.QuantizeLinear", QUANTIZE),
    *(_EXPORTED.format("quantize", kind) for kind in _KINDS),
}
# These only give stored integers a quantized type, or take it away.
WRAPPERS = (MAKE_QUANTIZED, _MAKE_PER_CHANNEL, "torch.aten.int_repr")


@dataclass(frozen=True)
class Parameters:
    """The constants of a quantize or a dequantize, shaped to broadcast against its tensor."""

    element: Element
    scales: NDArray[np.float64]
    zero_points: NDArray[np.int64]
    limits: tuple[Any, Any] | None = None
    by_reciprocal: bool = False

    def quantized(self, real: NDArray[Any]) -> NDArray[Any]:
        scales = self.scales.astype(np.float32)
        steps = real * (1 / scales) if self.by_reciprocal else real / scales
        limits = self.limits or (self.element.lowest, self.element.highest)
        return np.asarray(np.clip(np.rint(steps) + self.zero_points, *limits), self.element.value)


def parameters(op: ir.Operation | None) -> Parameters | None:
    """Those of one of `QUANTIZERS` or `DEQUANTIZERS`, if they are constants."""
    name = name_of(op)
    if op is None or name not in DEQUANTIZERS | QUANTIZERS or not len(op.operands):
        return None
    stored = op.operands[0] if name in DEQUANTIZERS else op.results[0]
    axis: object = 0
    limits, given = None, list(op.operands)[1:]
    maker = producer(stored)
    if name.startswith("onnx."):
        attributes, given = onnx_attributes(op), [optional_operand(op, n) for n in (1, 2)]
        axis = None if attributes.get("block_size") else attributes.get("axis", 1)
    elif "decomposed" in name:
        if name.endswith("channel") and len(given) > 2:
            axis = constant(given.pop(2))
        limits = tuple(map(_number, given[2:4])) if len(given) > 3 else (None, None)
    elif maker is not None and maker.name == _MAKE_PER_CHANNEL:
        given, axis = list(maker.operands)[1:], constant(maker.operands[3])
    else:
        given = [] if (found := scaling_of(stored)) is None else [found.scale, found.zero_point]
    element, shape = stored_element(stored), declared(stored)[0]
    arrays = [_along(value, axis, shape) for value in given[:2]]
    if element is None or element.is_float or len(arrays) < 2:
        return None
    scales, zero_points = arrays
    if scales is None or zero_points is None or zero_points.dtype.kind == "f":
        return None
    is_exported = limits is not None
    scales, zero_points = scales.astype(np.float64), zero_points.astype(np.int64)
    return Parameters(element, scales, zero_points, limits, is_exported)


def _number(value: ir.Value) -> Any:
    return constant(value) if declared(value)[1] is None else only_element(value)


def _along(value: Any, axis: object, shape: list[int | None] | None) -> NDArray[Any] | None:
    number = 0 if value is None else constant(value)
    values = constants.evaluate(value) if number is None else np.array(number)
    if values is None or values.size == 1:
        return None if values is None else values.reshape(())
    if shape is None or not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
        return None
    trailing = len(shape) - 1 - axis % len(shape)
    return values.reshape(-1, *[1] * trailing) if values.shape == (shape[axis],) else None


def per_tensor(op: ir.Operation | None) -> Quantized | None:
    """The parameters of an op between float32 and 8 bits, if it has one scale."""
    found = parameters(op)
    if op is None or found is None or found.scales.ndim or found.zero_points.ndim:
        return None
    ends = op.operands[0], op.results[0]
    real = ends[name_of(op) in DEQUANTIZERS]
    if declared(real)[1] is not Element.F32 or not shapes_agree(*(declared(e)[0] for e in ends)):
        return None
    numbers = found.scales.item(), found.zero_points.item()
    return quantization.quantized(found.element, *numbers, found.limits, found.by_reciprocal)


def unwrapped(stored: ir.Value) -> tuple[ir.Value, tuple[ir.Operation, ...]]:
    """The plain integers of a tensor, and the op that gave them a quantized type, if one did."""
    op = producer(stored)
    if op is None or op.name not in WRAPPERS[:2]:
        return stored, ()
    return op.operands[0], (op,)


def dequantized_from(
    value: ir.Value,
) -> tuple[ir.Value, Quantized | None, tuple[ir.Operation, ...]]:
    """The stored tensor that `value` stands for and the ops between, or else just `value`."""
    op = producer(value)
    stored = per_tensor(op) if name_of(op) in DEQUANTIZERS else None
    if op is None or stored is None:
        return value, None, ()
    integers, wrappers = unwrapped(op.operands[0])
    if stored_element(integers) is not stored.element:
        integers, wrappers = op.operands[0], ()
    return integers, stored, (op, *wrappers)


def constant_integers(value: ir.Value) -> tuple[NDArray[Any], Parameters] | None:
    """The integers and the parameters of a constant that is dequantized."""
    op = producer(value)
    found = parameters(op) if name_of(op) in DEQUANTIZERS else None
    if op is None or found is None:
        return None
    stored = unwrapped(op.operands[0])[0]
    quantize = producer(stored)
    if name_of(quantize) in QUANTIZERS and quantize is not None:
        real, rounding = constants.evaluate(quantize.operands[0]), parameters(quantize)
        return None if real is None or rounding is None else (rounding.quantized(real), found)
    integers = constants.evaluate(stored)
    return None if integers is None else (integers, found)


def constant_reals(value: ir.Value) -> NDArray[Any] | None:
    """The elements of a constant, dequantized if need be."""
    if (stored := constant_integers(value)) is None:
        return constants.evaluate(value)
    integers, found = stored
    return np.asarray((integers - found.zero_points).astype(np.float32) * found.scales, np.float32)
