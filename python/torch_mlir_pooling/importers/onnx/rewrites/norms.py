"""Normalizations. torch-mlir takes a dynamic size for -1 in them."""

import numpy as np

from ..expansion import Expansion, Rule, Tensor

_SCALE_PER_CHANNEL = 21


def _instance_normalization(new: Expansion) -> Tensor:
    return _normalized(new, new.input(1), new.input(2))


def _group_normalization(new: Expansion) -> Tensor:
    """ONNX's own body subtracts two large means, which loses the variance."""
    x, groups = new.input(0), new.attributes["num_groups"]
    if groups < 1 or (isinstance(x.shape[1], int) and x.shape[1] % groups):
        new.refuse(f"num_groups is {groups}, which does not divide {x.shape[1]} channels")
    scale, bias = new.input(1), new.input(2)
    if new.scope.opset < _SCALE_PER_CHANNEL:
        group_of = x.size(1).positions() / (x.size(1) / groups)
        scale, bias = scale.take(group_of, 0), bias.take(group_of, 0)
    return _normalized(new, scale, bias, groups)


def _normalized(new: Expansion, scale: Tensor, bias: Tensor, groups: int | None = None) -> Tensor:
    """In the form in which the passes know a norm."""
    given, rank = new.input(0), new.input(0).rank

    def mean(x: Tensor) -> Tensor:
        # Rows first, since one long sum over a volume loses digits.
        for axes in filter(None, (range(2, rank)[-1:], range(2, rank - 1))):
            x = x.reduce("ReduceMean", axes)
        if groups is None:
            return x
        members = given.shape[1] // groups if isinstance(given.shape[1], int) else -1
        grouped = x.then("Reshape", np.array([0, groups, members]))
        shared = grouped.reduce("ReduceMean", [2]).then("Expand", grouped.then("Shape"))
        return shared.then("Reshape", x.then("Shape"))

    centred = given - mean(given)
    variance = mean(centred * centred) + new.attributes.get("epsilon", 1e-5)
    result: Tensor = centred / variance.then("Sqrt")
    # An exporter's group norm has ones and zeros here, and its own vectors after a reshape.
    for op, vector, neutral in (("Mul", scale, 1), ("Add", bias, 0)):
        if vector.contents is None or (vector.contents != neutral).any():
            result = result.then(op, vector.along(1, rank))
    return result


def _local_response(new: Expansion) -> Tensor:
    x, size = new.input(0), new.attributes["size"]
    channel, pads = np.array([x.axis(1)]), np.zeros((2, x.rank), np.int64)
    pads[:, 1] = (size - 1) // 2, size // 2
    squares = (x * x).then("Pad", pads.ravel())
    ends = [*range(1 - size, 0), np.iinfo(np.int64).max]
    windows = [
        squares.then("Slice", np.array([start]), np.array([end]), channel)
        for start, end in enumerate(ends)
    ]
    energy = new.add("Sum", *windows) * (new.attributes.get("alpha", 1e-4) / size)
    base = energy + new.attributes.get("bias", 1.0)
    return new.add("Mul", x, base.then("Pow", -new.attributes.get("beta", 0.75)))


def _lp_normalization(new: Expansion) -> Tensor:
    """A vector of zeros stays so."""
    x, power = new.input(0), new.attributes.get("p", 2)
    if power not in (1, 2):
        new.refuse(f"p is {power}, but must be 1 or 2")
    axes = [x.axis(new.attributes.get("axis", -1))]
    total = (x.then("Abs") if power == 1 else x * x).reduce("ReduceSum", axes)
    norm = total if power == 1 else total.then("Sqrt")
    return norm.equals(0).then("Where", 0, x / norm)


RULES: dict[str, Rule] = {
    "GroupNormalization": _group_normalization,
    "InstanceNormalization": _instance_normalization,
    "LpNormalization": _lp_normalization,
    "LRN": _local_response,
}
