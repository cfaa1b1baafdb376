"""The frontend of a deformable convolution, whose arguments have ONNX's names."""

from collections.abc import Mapping, Sequence
from typing import Any

from ...errors import UnsupportedPoolingError
from ..deformation import DeformedTaps
from ..elements import Element
from ..rules import Rules
from ..sizes import is_constant
from .call import TensorSpec
from .convolution_arguments import onnx_axes


def describe_deformation(
    tensors: Sequence[TensorSpec], weight: TensorSpec, given: Mapping[str, Any], rules: Rules
) -> DeformedTaps:
    """`tensors` are the input, the offsets and any mask."""
    source, rank = tensors[0], len(tensors[0].shape) - 2
    rules.require(
        rank >= 1 and len(weight.shape) == rank + 2,
        f"the input has rank {rank + 2} and the weight {len(weight.shape)}, but both must have one "
        "rank of at least 3",
    )
    groups, offset_groups = given.get("group", 1), given.get("offset_group", 1)
    lists = [tuple(given.get(name, ())) for name in ("strides", "dilations", "pads")]
    if not is_constant((weight.shape, *lists, groups, offset_groups)):
        raise UnsupportedPoolingError("its weight's shape and its arguments must be constant")
    element = source.element
    if not (isinstance(element, Element) and element.is_float):
        raise UnsupportedPoolingError(f"the input has element type {element}, which is no float")
    rules.in_range("the groups", [groups, offset_groups], 1)
    rules.in_range("the weight's shape", weight.shape, 1)
    channels = weight.shape[1] * groups
    rules.require(
        channels % offset_groups == 0,
        f"{channels} channels do not form {offset_groups} offset groups",
    )
    rules.not_empty(source.shape[2:])
    axes: Any = onnx_axes("Conv", given, source.shape[2:], list[Any](weight.shape[2:]), rules)
    taps = DeformedTaps(source.shape[0], channels, axes, offset_groups, element, len(tensors) > 2)
    names = "the input", "offset", "mask"
    for name, tensor, shape in zip(names, tensors, taps.operand_shapes, strict=False):
        rules.require(
            tensor.element is element, f"{name} has the type {tensor.element}, not {element}"
        )
        rules.same_shape(name, tensor.shape, shape)
    return taps
