"""An unpooling that an exporter has written as other ops."""

import numpy as np
from onnx import TensorProto, numpy_helper

from ..expansion import Expansion, Rule, Tensor

_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)


def _unpooling(new: Expansion) -> Tensor | None:
    """PyTorch's default exporter scatters all the planes into one vector of zeros."""
    zeros, places, values = map(new.input, range(3))
    is_flat = (zeros.rank, places.shape[1:], values.rank) == (1, [1], 1)
    is_plain = new.attributes.get("reduction", "none") == "none" and places.contents is None
    if not (is_flat and is_plain and zeros.element in _FLOATS and _is_zero(zeros)):
        return None
    if 0 in (*zeros.shape, *values.shape):
        return None
    plane = np.array([1, 1, -1])
    places = (places < 0).then("Where", places + zeros.size(0), places).then("Reshape", plane)
    shape = new.add("Concat", plane[:2], zeros.then("Shape"), axis=0)
    unpooled = values.then("Reshape", plane).then("MaxUnpool", places, shape, kernel_shape=[1])
    new.nodes[-1].name = new.node.name
    return unpooled.then("Reshape", plane[2:])


def _is_zero(tensor: Tensor) -> bool:
    if (contents := tensor.contents) is not None:
        return not contents.any()
    if (source := tensor.producer) is None:
        return False
    if source.node.op_type == "ConstantOfShape":
        value = source.attributes.get("value")
        return value is None or not numpy_helper.to_array(value).any()
    return source.node.op_type in ("Expand", "Reshape") and _is_zero(source.input(0))


RULES: dict[str, Rule] = {"ScatterND": _unpooling}
