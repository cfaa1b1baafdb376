"""Normalizations that torch-mlir lacks, or in which it takes a dynamic size for -1."""

import numpy as np

from ..expansion import Expansion, Rule, Tensor

_SCALE_PER_CHANNEL = 21


def _group_normalization(new: Expansion) -> Tensor | None:
    """The passes take a scale and a bias for each channel, but older opsets have them by group."""
    x, groups = new.input(0), new.attributes["num_groups"]
    if groups < 1 or (isinstance(x.shape[1], int) and x.shape[1] % groups):
        new.refuse(f"num_groups is {groups}, which does not divide {x.shape[1]} channels")
    if new.scope.opset >= _SCALE_PER_CHANNEL:
        return None
    group_of = x.size(1).positions() / (x.size(1) / groups)
    return new.respelled(x, new.input(1).take(group_of, 0), new.input(2).take(group_of, 0))


def _local_response(new: Expansion) -> Tensor:
    x, size = new.input(0), new.attributes["size"]
    channel, pads = np.array([x.axis(1)]), np.zeros((2, x.rank), np.int64)
    pads[:, 1] = (size - 1) // 2, size // 2
    squares = (x * x).then("Pad", pads.ravel())
    ends = [*range(1 - size, 0), np.iinfo(np.int64).max]
    windows = [
        squares.then("Slice", *np.array([[n], [end]]), channel) for n, end in enumerate(ends)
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
    "LpNormalization": _lp_normalization,
    "LRN": _local_response,
}
