"""The ONNX frontend. Where the specification is disputed, it follows ONNX Runtime."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ..axes import Indexed, Sliding, whole
from ..elements import Element
from ..pooling import Average, Max, Norm, Numbering, Operation, Pooling, Scatter
from ..rules import Rules
from ..sizes import Shape, Size, all_of, equal, maximum, product, provably, select
from .aten import FLOATS
from .call import Match, Opaque, TensorSpec
from .quantization import STORED, fuse, quantized

OPS = {
    "AveragePool": FLOATS,
    "MaxPool": FLOATS + STORED,
    "LpPool": FLOATS,
    "GlobalAveragePool": FLOATS,
    "GlobalMaxPool": FLOATS,
    "GlobalLpPool": FLOATS,
    "MaxUnpool": FLOATS,
    "QLinearAveragePool": STORED,
    "QLinearGlobalAveragePool": STORED,
}

_AUTO_PADS = ("NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")

_WINDOW = ("kernel_shape", "strides", "pads")
_SLIDING = (*_WINDOW, "dilations", "auto_pad", "ceil_mode")
_ATTRIBUTES = {
    "AveragePool": (*_SLIDING, "count_include_pad"),
    "MaxPool": (*_SLIDING, "storage_order"),
    "LpPool": (*_SLIDING, "p"),
    "GlobalLpPool": ("p",),
    "MaxUnpool": _WINDOW,
    "QLinearAveragePool": (*_SLIDING, "count_include_pad", "channels_last"),
    "QLinearGlobalAveragePool": ("channels_last",),
}


@dataclass(frozen=True)
class Node:
    """An ONNX node. `contents` has the values of its small inputs, by position.

    The first input's shape is in logical order, also for a node with `channels_last`.
    """

    op: str
    inputs: Sequence[TensorSpec | Opaque | None]
    attributes: Mapping[str, Any]
    contents: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    indices: bool = False
    opset: int | None = None

    def has_input(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def tensor(self, position: int, name: str) -> TensorSpec:
        value = self.inputs[position] if self.has_input(position) else None
        if value is None:
            raise InvalidPoolingError(f"input {name} is missing, but is required")
        if isinstance(value, Opaque):
            raise UnsupportedPoolingError(f"input {name} {value.reason}")
        return value

    def flag(self, name: str) -> bool:
        value = self.attributes.get(name, 0)
        if value not in (0, 1):
            raise InvalidPoolingError(f"{name} is {value}, but must be 0 or 1")
        return bool(value)


def check_attributes(op: str, attributes: Mapping[str, Any]) -> None:
    """Check the names and types of a node's attributes. Their values need the input's rank."""
    for name, value in attributes.items():
        if name not in _ATTRIBUTES.get(op, ()):
            raise UnsupportedPoolingError(
                f"it has the attribute {name}, which the standard {op} lacks, so it may be an op "
                "of another domain"
            )
        if name in (*_WINDOW, "dilations"):
            kind = "a list of integers"
            fits = isinstance(value, list) and all(type(entry) is int for entry in value)
        elif name == "auto_pad":
            kind, fits = "a string", isinstance(value, str)
        elif name == "p":
            kind, fits = "a number", isinstance(value, int | float)
        else:
            kind, fits = "an integer", isinstance(value, int)
        if not fits:
            raise InvalidPoolingError(f"{name} is {value!r}, but must be {kind}")


def describe(node: Node) -> Match:
    """Describe a node whose op is one of `OPS`."""
    check_attributes(node.op, node.attributes)
    rules = Rules()
    source = node.tensor(0, "X")
    if not isinstance(source.element, Element) or source.element not in OPS[node.op]:
        accepted = ", ".join(map(str, OPS[node.op]))
        raise UnsupportedPoolingError(
            f"the element type is {source.element}, but must be one of {accepted}"
        )
    rules.require(
        len(source.shape) >= 3,
        f"the input has shape {list(source.shape)}, but needs batch, channel and spatial axes",
    )
    batch, lengths = source.shape[:2], source.shape[2:]
    rules.not_empty(lengths)
    if node.op == "MaxUnpool":
        rules.same_shape("input I", node.tensor(1, "I").shape, source.shape)
        index_type = node.tensor(1, "I").element
        rules.require(
            index_type is Element.I64, f"input I has type {index_type}, but must be int64"
        )
        unpooled = tuple(map(Indexed, _unpooled(node, batch, lengths, rules), lengths))
        pooling = Pooling(Scatter(True, Numbering.TENSOR), batch, unpooled, source.element)
    else:
        axes = windows(node, lengths, rules)
        pooling = Pooling(_operation(node, axes), batch, axes, source.element)
    if node.op.startswith("QLinear"):
        pooling = _requantized(node, pooling)
    rules.countable(pooling)
    return Match(pooling, (0, 1) if node.op == "MaxUnpool" else (0,), rules)


def _operation(node: Node, axes: Sequence[Sliding]) -> Operation:
    if "Average" in node.op:
        return _average(node, axes)
    if "Max" in node.op:
        numbering = Numbering.TENSOR_COLUMNS if node.flag("storage_order") else Numbering.TENSOR
        return Max(numbering if node.indices else None)
    order = node.attributes.get("p", 2)
    if not order > 0:
        raise InvalidPoolingError(f"p is {order}, but must be positive")
    return Norm(order)


def _average(node: Node, axes: Sequence[Sliding]) -> Average:
    """Two of ONNX Runtime's kernels count, with the padding, the taps that overhang it."""
    if not node.flag("count_include_pad"):
        return Average()
    outgrown = not node.flag("ceil_mode") and any(a.ceil_mode or a.keeps_first for a in axes)
    if node.op.startswith("QLinear") or (outgrown and (node.opset or 19) < 19):
        return Average(divisor=product(axis.kernel for axis in axes))
    return Average(count_padding=True)


def integers(node: Node, name: str, count: int, lowest: int, rules: Rules) -> list[int]:
    """An attribute that defaults to `count` times its lowest value."""
    values = node.attributes.get(name) or [lowest] * count
    rules.require(
        len(values) == count, f"{name} is {values}, but must be a list of {count} integers"
    )
    rules.in_range(name, values, lowest)
    return list(values)


def declared_axes(node: Node, lengths: Shape, rules: Rules) -> list[Sliding]:
    rank = len(lengths)
    rules.require(
        bool(node.attributes.get("kernel_shape")), "kernel_shape is missing, but required"
    )
    pads = integers(node, "pads", 2 * rank, 0, rules)
    columns = [integers(node, n, rank, 1, rules) for n in ("kernel_shape", "strides", "dilations")]
    ceil_mode = node.flag("ceil_mode")
    rows = zip(lengths, *columns, pads[:rank], pads[rank:], strict=True)
    return [replace(Sliding(*row), ceil_mode=ceil_mode) for row in rows]


def windows(node: Node, lengths: Shape, rules: Rules) -> tuple[Sliding, ...]:
    """The windows of any node but MaxUnpool."""
    if "Global" in node.op:
        return tuple(map(whole, lengths))
    auto_pad = node.attributes.get("auto_pad") or "NOTSET"
    rules.require(
        auto_pad in _AUTO_PADS,
        f"auto_pad is {auto_pad}, but must be one of {', '.join(_AUTO_PADS)}",
    )
    axes = declared_axes(node, lengths, rules)
    if auto_pad == "VALID":
        axes = [axis.padded(0, 0) for axis in axes]
    if auto_pad.startswith("SAME"):
        axes = [_same(axis, lower=auto_pad == "SAME_LOWER") for axis in axes]
    else:
        axes = [_truncating(axis, rules) for axis in axes]
    rules.windows_fit(axes)
    return tuple(axes)


def _truncating(axis: Sliding, rules: Rules) -> Sliding:
    """ONNX Runtime counts windows with a division that truncates toward zero.

    So a window that is longer than the padded input, by less than a stride, still gives an output.
    """
    shortest = axis.span - axis.pad_before - axis.pad_after
    least = axis.length if isinstance(axis.length, int) else 1
    if axis.ceil_mode or axis.stride == 1 or provably(shortest <= least):
        return axis
    # For such a short input, that is just what `ceil_mode` does.
    overhanging = replace(axis, ceil_mode=True)
    if isinstance(axis.length, int):
        return overhanging
    rules.windows_fit([overhanging])
    return replace(axis, keeps_first=True)


def _same(axis: Sliding, lower: bool) -> Sliding:
    total = axis.span - 1 if axis.stride == 1 else axis.same_total_pad()
    # A negative total shifts the windows inwards, by a half that is truncated as in C.
    halved = total + int(lower)
    before = select(halved >= 0, maximum(halved, 0) // 2, -(maximum(-halved, 0) // 2))
    return replace(axis.padded(before, total - before), ceil_mode=False)


def _unpooled(node: Node, batch: Shape, lengths: Shape, rules: Rules) -> Sequence[Size]:
    natural = [
        (axis.length - 1) * axis.stride + axis.kernel - axis.pad_before - axis.pad_after
        for axis in declared_axes(node, lengths, rules)
    ]
    if not node.has_input(2):
        rules.in_range("the output size", natural, lowest=1)
        return natural
    if 2 not in node.contents:
        raise UnsupportedPoolingError("input output_shape has an unknown length")
    shape = node.contents[2]
    message = f"output_shape is {list(shape)}, but must be {list(batch)} and {len(lengths)} sizes"
    rules.require(len(shape) == len(lengths) + 2, message)
    rules.require(all_of(*map(equal, shape, batch)), message)
    rules.in_range("output_shape", shape[2:], lowest=1)
    return shape[2:]


def _requantized(node: Node, pooling: Pooling) -> Pooling:
    """On the stored integers if the scales are constants. Else the caller must dequantize."""

    def scalar(position: int) -> object:
        values = node.contents.get(position, ()) if node.has_input(position) else (0,)
        return values[0] if len(values) == 1 else None

    for position, name in ((1, "x_scale"), (3, "y_scale")):
        scale = node.tensor(position, name)
        if scale.element is not Element.F32 or any(size != 1 for size in scale.shape):
            raise UnsupportedPoolingError(
                f"input {name} is {list(scale.shape)} of {scale.element}, but must be one float32"
            )
    source = quantized(pooling.element, scalar(1), scalar(2))
    result = quantized(pooling.element, scalar(3), scalar(4))
    on_floats = replace(pooling, element=Element.F32)
    return fuse(on_floats, source, result) or on_floats
