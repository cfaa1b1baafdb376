"""The frontends of convolution: ATen's ops and ONNX's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...errors import UnsupportedPoolingError
from ..axes import Sliding, Transposed
from ..convolution import Convolution
from ..elements import Element
from ..rules import Rules
from ..sizes import Shape, Size, is_constant, maximum
from . import onnx
from .call import Opaque, TensorSpec, known_spec

_PLAIN = ("stride", "padding", "dilation", "groups")
_TRANSPOSED = ("stride", "padding", "output_padding", "groups", "dilation")
_GENERAL = ("stride", "padding", "dilation", "transposed", "output_padding", "groups")
# The parameters of each op that follow its input, weight and bias.
ATEN_OPS = {
    **{f"conv{rank}d{overload}": _PLAIN for rank in (1, 2, 3) for overload in ("", ".padding")},
    **dict.fromkeys(
        ("conv_transpose1d", "conv_transpose2d.input", "conv_transpose3d.input"), _TRANSPOSED
    ),
    **dict.fromkeys(("convolution", "_convolution", "_convolution.deprecated"), _GENERAL),
}
ONNX_OPS = ("Conv", "ConvTranspose")

_NAMES = ("the input", "the weight", "the bias")


def describe(
    op: str, tensors: Sequence[TensorSpec | Opaque], given: Mapping[str, Any], rules: Rules
) -> Convolution:
    """`tensors` are the input, the weight and any bias, and `given` the arguments or attributes."""
    source, weight, *_ = specs = list(map(known_spec, _NAMES, tensors))
    element = source.element
    if not (isinstance(element, Element) and element.is_float):
        raise UnsupportedPoolingError(f"the element type is {element}, but must be a float")
    if not 3 <= len(weight.shape) == len(source.shape) <= 5:
        raise UnsupportedPoolingError(
            f"the input has rank {len(source.shape)} and the weight {len(weight.shape)}, but both "
            "must have 3, 4 or 5"
        )
    if not is_constant(weight.shape) or 0 in weight.shape or source.shape[0] == 0:
        raise UnsupportedPoolingError("its weight has a dynamic shape, or a tensor is empty")
    outer, inner, *kernel = map(int, weight.shape)  # type: ignore[arg-type]
    rules.not_empty(source.shape[2:])
    axes = (onnx_axes if op in ONNX_OPS else _aten_axes)(op, given, source.shape[2:], kernel, rules)
    is_transposed = isinstance(axes[0], Transposed)
    groups = given.get("group" if op in ONNX_OPS else "groups", 1)
    rules.require(
        type(groups) is int and groups > 0 and outer % groups == 0,
        f"groups is {groups}, but must be a constant that divides the {outer} "
        f"{'input' if is_transposed else 'output'} channels",
    )
    channels, features = (outer // groups, inner) if is_transposed else (inner, outer // groups)
    has_bias = len(specs) == 3
    convolution = Convolution(source.shape[0], groups, channels, features, axes, element, has_bias)
    for name, found, shape in zip(_NAMES, specs, convolution.operand_shapes, strict=False):
        rules.same_shape(name, found.shape, shape)
        rules.require(found.element is element, f"{name} is {found.element}, but must be {element}")
    return convolution


def _aten_axes(
    op: str, given: Mapping[str, Any], lengths: Shape, kernel: list[int], rules: Rules
) -> tuple[Sliding, ...] | tuple[Transposed, ...]:
    def per_axis(name: str, lowest: int) -> list[int]:
        values = given[name]
        is_list = isinstance(values, list) and len(values) in (1, len(kernel))
        if not (is_list and is_constant(tuple(values))):
            most = ("one", "two", "three")[len(kernel) - 1]
            raise UnsupportedPoolingError(f"{name} must be a list of one or {most} constants")
        rules.in_range(name, values, lowest)
        return list(values * (len(kernel) // len(values)))

    axes = list(map(Sliding, lengths, kernel, per_axis("stride", 1), per_axis("dilation", 1)))
    if not isinstance(mode := given["padding"], str):
        pads = per_axis("padding", 0)
        axes = [axis.padded(pad, pad) for axis, pad in zip(axes, pads, strict=True)]
    elif mode != "valid":
        rules.require(
            mode == "same" and all(axis.is_dense for axis in axes),
            f'padding is "{mode}", but must be "valid", or "same" with a stride of 1',
        )
        axes = [axis.padded((axis.span - 1) // 2, axis.span // 2) for axis in axes]
    is_transposed = given.get("transposed", "transpose" in op)
    if not isinstance(is_transposed, bool):
        raise UnsupportedPoolingError("transposed is not a constant")
    if is_transposed:
        return _transposed(axes, per_axis("output_padding", 0), rules)
    rules.windows_fit(axes)
    return tuple(axes)


def onnx_axes(
    op: str, given: Mapping[str, Any], lengths: Shape, kernel: list[int], rules: Rules
) -> tuple[Sliding, ...] | tuple[Transposed, ...]:
    node = onnx.Node(op, (), {"kernel_shape": kernel, **given})
    stated = node.attributes["kernel_shape"]
    rules.require(stated == kernel, f"kernel_shape is {stated}, but the weight's is {kernel}")
    if op == "ConvTranspose":
        return _onnx_transposed(node, lengths, rules)
    # Unlike a pooling's, these windows never overhang, and SAME padding never moves them inwards.
    axes = tuple(
        Sliding(a.length, a.kernel, a.stride, a.dilation).padded(
            maximum(a.pad_before, 0), maximum(a.pad_after, 0)
        )
        for a in onnx.windows(node, lengths, rules)
    )
    rules.windows_fit(axes)
    return axes


def _onnx_transposed(node: onnx.Node, lengths: Shape, rules: Rules) -> tuple[Transposed, ...]:
    rank, mode = len(lengths), node.attributes.get("auto_pad") or "NOTSET"
    extras = onnx.integers(node, "output_padding", rank, 0, rules)
    wanted = node.attributes.get("output_shape", [])[-rank:]
    rules.require(len(wanted) in (0, rank), f"output_shape is {wanted}, but needs {rank} sizes")
    axes, spare = [], list[Size]()
    for number, (axis, extra) in enumerate(
        zip(onnx.declared_axes(node, lengths, rules), extras, strict=True)
    ):
        if wanted or mode.startswith("SAME"):
            excess = axis.span + extra - axis.stride
            if wanted:
                excess += axis.length * axis.stride - wanted[number]
            # As in ONNX Runtime, no pad is negative, and a stated shape is filled up at its end.
            total = maximum(excess, 0)
            before = total // 2 if mode == "SAME_UPPER" else total - total // 2
            axis = axis.padded(before, total - before)
            spare.append(extra + (total - excess if wanted else 0))
        else:
            spare.append(extra)
        axes.append(axis)
    return _transposed(axes, spare, rules)


def _transposed(
    axes: Sequence[Sliding], extras: Sequence[Size], rules: Rules
) -> tuple[Transposed, ...]:
    """`axes` have the arguments, but the source's lengths. `extras` lengthen the result."""
    outputs = [
        (axis.length - 1) * axis.stride + axis.span - axis.pad_before - axis.pad_after + extra
        for axis, extra in zip(axes, extras, strict=True)
    ]
    rules.in_range("the output size", outputs, lowest=1)
    pairs = zip(axes, outputs, strict=True)
    return tuple(Transposed(axis.length, replace(axis, length=size)) for axis, size in pairs)
