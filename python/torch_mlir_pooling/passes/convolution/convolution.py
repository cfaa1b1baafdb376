"""Reading a Torch or ONNX convolution. No IR is created."""

import math
from dataclasses import dataclass, replace
from typing import Any

from torch_mlir import ir

from ...errors import UnsupportedPoolingError
from ...ops.axes import Sliding
from ...ops.elements import Element
from ...ops.frontends import onnx
from ...ops.frontends.call import Opaque, TensorSpec
from ...ops.rules import Rule, Rules
from ...ops.sizes import Shape, Size, is_constant, maximum
from ..mlir.torch_dialect import is_value_tensor
from ..mlir.torch_values import argument, declared, name_of, only_element, producer, tensor_spec
from ..pooling.onnx_operators import onnx_attributes

_ONNX = "onnx.Conv"
_COMMON = ("stride", "padding", "dilation")
_GENERAL = (*_COMMON, "transposed", "output_padding", "groups")
# The parameters of each op that follow its input, weight and bias.
_ATEN = {
    "torch.aten.conv3d": (*_COMMON, "groups"),
    "torch.aten.conv3d.padding": (*_COMMON, "groups"),
    "torch.aten.convolution": _GENERAL,
    "torch.aten._convolution": _GENERAL,
    "torch.aten._convolution.deprecated": _GENERAL,
}
_LEFT = ("torch.aten.conv_transpose3d.input", "onnx.ConvTranspose", "onnx.ConvInteger")
# The product of two scales within this bound and its reciprocal is a normal f32.
_LEAST_SCALE = 1e-18


@dataclass(frozen=True)
class Convolution:
    """`channels` and `features` count the inputs and the outputs of one group.

    If the input and the weight are dequantized integers, `scales` has the size of one step of each,
    and then the bias's if that is the product of the two.
    """

    batch: Size
    groups: int
    channels: int
    features: int
    axes: tuple[Sliding, ...]
    element: Element
    has_bias: bool
    scales: tuple[float, ...] = ()
    rules: tuple[Rule, ...] = ()

    @property
    def lengths(self) -> Shape:
        return tuple(axis.length for axis in self.axes)

    @property
    def kernel(self) -> Shape:
        return tuple(axis.kernel for axis in self.axes)

    @property
    def outputs(self) -> Shape:
        return tuple(axis.outputs for axis in self.axes)

    @property
    def operand_shapes(self) -> list[Shape]:
        """The shapes of the input, the weight and any bias."""
        features = self.groups * self.features
        source = (self.batch, self.groups * self.channels, *self.lengths)
        weight = (features, self.channels, *self.kernel)
        return [source, weight, (features,)] if self.has_bias else [source, weight]

    @property
    def result_shape(self) -> Shape:
        return (self.batch, self.groups * self.features, *self.outputs)


def is_conv3d(op: ir.Operation) -> bool:
    if name_of(op) not in (_ONNX, *_ATEN, *_LEFT):
        return False
    ranks = [len(declared(operand)[0] or ()) for operand in list(op.operands)[:2]]
    return "3d" in name_of(op) or 5 in ranks


def describe(op: ir.Operation) -> Convolution:
    """Raises a `PoolingError` with the reason if the op is invalid, or is not one that we take."""
    if name_of(op) in _LEFT:
        raise UnsupportedPoolingError("it is a transposed or an integer convolution")
    rules = Rules()
    rules.require(len(op.operands) >= 2 and len(op.results) == 1, "it needs an input and a weight")
    has_bias = len(op.operands) > 2 and argument(op.operands[2]) is not None
    names = ("the input", "the weight", "the bias")[: 2 + has_bias]
    tensors = list(map(_tensor, names, op.operands, (5, 5, 1)))
    source, weight = tensors[:2]
    element = source.element
    if not (isinstance(element, Element) and element.is_float):
        raise UnsupportedPoolingError(f"the element type is {element}, but must be a float")
    if not is_constant(weight.shape) or 0 in weight.shape or source.shape[0] == 0:
        raise UnsupportedPoolingError("its weight has a dynamic shape, or a tensor is empty")
    features, channels, *kernel = map(int, weight.shape)  # type: ignore[arg-type]
    rules.not_empty(source.shape[2:])
    read = _onnx_windows if name_of(op) == _ONNX else _aten_windows
    axes, groups = read(op, source.shape[2:], kernel, rules)
    rules.require(
        type(groups) is int and groups > 0 and features % groups == 0,
        f"groups is {groups}, but must be a constant that divides the {features} output channels",
    )
    convolution = Convolution(
        source.shape[0], groups, channels, features // groups, axes, element, has_bias
    )
    for name, found, shape in zip(names, tensors, convolution.operand_shapes, strict=True):
        rules.same_shape(name, found.shape, shape)
        rules.require(found.element is element, f"{name} is {found.element}, but must be {element}")
    _check_result(op.result, convolution, rules)
    scales = _scales(list(op.operands)[: len(names)]) if element is Element.F32 else ()
    return replace(convolution, scales=scales, rules=tuple(rules.deferred))


def _scale(value: ir.Value) -> float | None:
    """The step of a tensor that ONNX dequantized with one constant scale."""
    op = producer(value)
    if op is None or name_of(op) != "onnx.DequantizeLinear" or len(op.operands) < 2:
        return None
    scale, stored = only_element(op.operands[1]), declared(op.operands[0])[1]
    is_usable = isinstance(scale, float) and _LEAST_SCALE < scale < 1 / _LEAST_SCALE
    return scale if is_usable and isinstance(stored, Element) and not stored.is_float else None


def _scales(operands: list[ir.Value]) -> tuple[float, ...]:
    source, weight, *bias = map(_scale, operands)
    if source is None or weight is None:
        return ()
    matching = (step for step in bias if step and math.isclose(step, source * weight, rel_tol=1e-6))
    return (source, weight, *matching)


def _tensor(name: str, value: ir.Value, rank: int) -> TensorSpec:
    spec = tensor_spec(value)
    if isinstance(spec, Opaque):
        raise UnsupportedPoolingError(f"{name} {spec.reason}")
    if len(spec.shape) != rank:
        raise UnsupportedPoolingError(f"{name} has rank {len(spec.shape)}, but must have {rank}")
    return spec


def _check_result(result: ir.Value, convolution: Convolution, rules: Rules) -> None:
    shape, element = declared(result)
    rules.require(
        is_value_tensor(result.type) and element in (None, convolution.element),
        f"the result has type {result.type}, but must be a value tensor of {convolution.element}",
    )
    if shape is not None:
        rules.require(len(shape) == 5, f"the result has rank {len(shape)}, but must have 5")
        expected = convolution.result_shape
        stated = [expected[n] if size is None else size for n, size in enumerate(shape)]
        rules.same_shape("the result", stated, expected)


def _aten_windows(
    op: ir.Operation, lengths: Shape, kernel: list[int], rules: Rules
) -> tuple[tuple[Sliding, ...], Any]:
    names = _ATEN[name_of(op)]
    rules.require(len(op.operands) >= 3 + len(names), f"it needs the arguments {', '.join(names)}")
    given = dict(zip(names, list(op.operands)[3:], strict=False))
    if "transposed" in given and argument(given["transposed"]) is not False:
        raise UnsupportedPoolingError("it is a transposed convolution")

    def triple(name: str, lowest: int) -> list[int]:
        values: Any = argument(given[name])
        if not (isinstance(values, list) and len(values) in (1, 3) and is_constant(tuple(values))):
            raise UnsupportedPoolingError(f"{name} must be a list of one or three constants")
        rules.in_range(name, values, lowest)
        return values * (3 // len(values))

    axes = list(map(Sliding, lengths, kernel, triple("stride", 1), triple("dilation", 1)))
    named = producer(given["padding"])
    if named is None or named.name != "torch.constant.str":
        axes = [axis.padded(pad, pad) for axis, pad in zip(axes, triple("padding", 0), strict=True)]
    elif (mode := named.attributes["value"].value) != "valid":
        rules.require(
            mode == "same" and all(axis.is_dense for axis in axes),
            f'padding is "{mode}", but must be "valid", or "same" with a stride of 1',
        )
        axes = [axis.padded((axis.span - 1) // 2, axis.span // 2) for axis in axes]
    rules.windows_fit(axes)
    return tuple(axes), argument(given["groups"])


def _onnx_windows(
    op: ir.Operation, lengths: Shape, kernel: list[int], rules: Rules
) -> tuple[tuple[Sliding, ...], Any]:
    attributes = {"kernel_shape": kernel} | onnx_attributes(op)
    stated = attributes["kernel_shape"]
    rules.require(stated == kernel, f"kernel_shape is {stated}, but the weight's is {kernel}")
    axes = onnx.windows(onnx.Node("Conv", (), attributes), lengths, rules)
    # Unlike a pooling's, these windows never overhang, and SAME padding never moves them inwards.
    plain = tuple(
        Sliding(a.length, a.kernel, a.stride, a.dilation).padded(
            maximum(a.pad_before, 0), maximum(a.pad_after, 0)
        )
        for a in axes
    )
    rules.windows_fit(plain)
    return plain, attributes.get("group", 1)
