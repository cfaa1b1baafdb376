"""Instance and group normalization.

torch-mlir takes a dynamic size for -1 in the first, and in the second it has no scale per group.
ONNX's own body for the second subtracts two large means, which loses the variance.
"""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto

from ..expansion import Expansion, Tensor

_SCALE_PER_CHANNEL = 21


def instance_normalization(new: Expansion) -> Tensor:
    return _normalized(new, new.input(1), new.input(2), lambda means: means)


def group_normalization(new: Expansion) -> Tensor:
    x, groups = new.input(0), new.attributes["num_groups"]
    if groups < 1 or (isinstance(x.shape[1], int) and x.shape[1] % groups):
        new.refuse(f"num_groups is {groups}, which does not divide {x.shape[1]} channels")
    group_of = x.size(1).positions() / (x.size(1) / groups)
    members = x.size(1).positions().then("Reshape", np.array([groups, -1]))
    scale, bias = new.input(1), new.input(2)
    if new.scope.opset < _SCALE_PER_CHANNEL:
        scale, bias = scale.take(group_of, 0), bias.take(group_of, 0)

    def shared(means: Tensor) -> Tensor:
        return means.take(members, 1).reduce("ReduceMean", [2], keepdims=False).take(group_of, 1)

    return _normalized(new, scale, bias, shared)


def _normalized(
    new: Expansion, scale: Tensor, bias: Tensor, shared: Callable[[Tensor], Tensor]
) -> Tensor:
    """`shared` turns the means of the channels into those that each channel is normalized by."""
    given = new.input(0)
    rank = given.rank
    element = given.element if given.element == TensorProto.DOUBLE else TensorProto.FLOAT

    def mean(x: Tensor) -> Tensor:
        # Rows first, since one long sum over a volume loses digits.
        for axes in filter(None, (range(2, rank)[-1:], range(2, rank - 1))):
            x = x.reduce("ReduceMean", axes)
        return shared(x)

    x = given.cast(element)
    centred = x - mean(x)
    deviation = (mean(centred * centred) + new.attributes.get("epsilon", 1e-5)).then("Sqrt")
    scale, bias = (vector.cast(element).along(1, rank) for vector in (scale, bias))
    return (centred * (scale / deviation) + bias).cast(given.element)
