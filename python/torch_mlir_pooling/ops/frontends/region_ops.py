"""The frontends of region pooling: torchvision's ops and ONNX's."""

import math
from collections.abc import Sequence
from typing import Any

from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ..elements import Element
from ..regions import Method, Pixels, RegionPooling, Samples
from ..rules import Rules
from ..sizes import Expr
from .aten import FLOATS
from .call import Opaque, TensorSpec
from .onnx import Node

_POOL_ARGUMENTS = ("input", "rois", "spatial_scale", "pooled_height", "pooled_width")
TORCHVISION_OPS = {
    "roi_align": (*_POOL_ARGUMENTS, "sampling_ratio", "aligned"),
    "roi_pool": _POOL_ARGUMENTS,
}
ONNX_OPS = ("RoiAlign", "MaxRoiPool")
_MOST_SAMPLES = 4096


def describe_torchvision(
    name: str, arguments: Sequence[Any], indices: bool, rules: Rules
) -> RegionPooling:
    """`indices` says whether anything reads a second result."""
    names = TORCHVISION_OPS[name]
    rules.require(
        len(arguments) == len(names),
        f"it has {len(arguments)} operands, but must have {len(names)}",
    )
    for label, value in zip(names, arguments, strict=True):
        if isinstance(value, Opaque):
            raise UnsupportedPoolingError(f"{label} {value.reason}")
    source, boxes, scale, height, width, *sampling = arguments
    method: Method = Pixels(skips_nan=True, indices=indices)
    if sampling:
        ratio, aligned = sampling
        if not isinstance(ratio, int):
            raise UnsupportedPoolingError("sampling_ratio is not known at compile time")
        method = Samples(max(ratio, 0), bool(aligned))
    return _checked(method, [source, boxes], [height, width], scale, rules)


def describe_onnx(node: Node, rules: Rules) -> RegionPooling:
    given = node.attributes
    tensors, scale = [node.tensor(0, "X"), node.tensor(1, "rois")], given.get("spatial_scale", 1.0)
    if node.op == "MaxRoiPool":
        return _checked(Pixels(skips_nan=False), tensors, given.get("pooled_shape"), scale, rules)
    ratio = given.get("sampling_ratio", 0)
    rules.require(
        isinstance(ratio, int) and ratio >= 0,
        f"sampling_ratio is {ratio!r}, but must be an integer of at least 0",
    )
    # Opset 16 added the choice, and changed the default.
    origins = ("half_pixel", "output_half_pixel")[:: -1 if (node.opset or 16) < 16 else 1]
    method = Samples(
        ratio,
        half_pixel=_choice(node, "coordinate_transformation_mode", origins) == "half_pixel",
        is_max=_choice(node, "mode", ("avg", "max")) == "max",
    )
    bins = [given.get("output_height", 1), given.get("output_width", 1)]
    return _checked(method, [*tensors, node.tensor(2, "batch_indices")], bins, scale, rules)


def _choice(node: Node, name: str, choices: Sequence[str]) -> str:
    """The first of `choices` is the default. Like ONNX Runtime, this ignores case."""
    value = node.attributes.get(name, choices[0])
    if str(value).lower() not in choices:
        raise InvalidPoolingError(f"{name} is {value!r}, but must be {' or '.join(choices)}")
    return str(value).lower()


def _checked(
    method: Method, tensors: Sequence[TensorSpec], bins: Any, scale: Any, rules: Rules
) -> RegionPooling:
    names = ("the input", "rois", "batch_indices")
    for name, tensor, rank in zip(names, tensors, (4, 2, 1), strict=False):
        rules.require(isinstance(tensor, TensorSpec), f"{name} must be a tensor")
        rules.require(
            len(tensor.shape) == rank,
            f"{name} has shape {list(tensor.shape)}, but must have rank {rank}",
        )
    source, boxes, *numbers = tensors
    element = source.element
    if not isinstance(element, Element) or element not in FLOATS:
        raise UnsupportedPoolingError(f"the input has element type {element}, which is no float")
    for name, tensor, wanted in zip(names[1:], tensors[1:], (element, Element.I64), strict=False):
        rules.require(
            tensor.element is wanted,
            f"{name} has element type {tensor.element}, but must have {wanted}",
        )
    rules.require(
        isinstance(bins, list) and [isinstance(n, int | Expr) for n in bins] == [True, True],
        f"the pooled size is {bins!r}, but must be two integers",
    )
    rules.in_range("the pooled size", bins, 1)
    rules.require(
        isinstance(scale, float) and math.isfinite(scale),
        f"spatial_scale is {scale!r}, but must be a finite float",
    )
    if isinstance(method, Samples):
        rules.not_empty(source.shape[2:])
        if method.ratio > _MOST_SAMPLES:
            raise UnsupportedPoolingError(
                f"sampling_ratio is {method.ratio}, but the limit is {_MOST_SAMPLES}"
            )
    regions = RegionPooling(
        method, source.shape, boxes.shape[0], tuple(bins), scale, element, bool(numbers)
    )
    for name, tensor, shape in zip(names, tensors, regions.operand_shapes, strict=False):
        rules.same_shape(name, tensor.shape, shape)
    rules.fits("output", regions.result_shape)
    return regions
