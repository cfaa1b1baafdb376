"""Reductions and products of which torch-mlir gets a case wrong, or lacks one."""

import numpy as np
from onnx import TensorProto

from ..expansion import Expansion, Rule, Tensor


def reduced_axes(new: Expansion) -> list[int] | None:
    """The axes that a reduction names, or None if only run time knows them."""
    if (given := new.optional(1)) is None:
        return list(new.attributes.get("axes", ()))
    return None if (axes := given.contents) is None else list(axes.ravel().tolist())


def _gemm(new: Expansion) -> Tensor | None:
    """torch-mlir ignores `alpha` where there is no bias, and reads a bias of no weight."""
    alpha, has_bias = new.attributes.get("alpha", 1.0), new.optional(2) is not None
    if new.attributes.get("beta", 1) if has_bias else alpha == 1:
        return None
    product = new.respelled(new.input(0), new.input(1), alpha=None, beta=None)
    return product if alpha == 1 else product * alpha


def _matrix_product(new: Expansion) -> Tensor | None:
    """Of a stack of matrices and a vector."""
    left, right = new.input(0), new.input(1)
    if left.rank > 2 and right.rank == 1:
        axis = np.array([-1])
        return new.respelled(left, right.then("Unsqueeze", axis)).then("Squeeze", axis)
    if left.rank == 1 and right.rank > 2:
        axis = np.array([-2])
        return new.respelled(left.then("Unsqueeze", axis), right).then("Squeeze", axis)
    return None


def _log_sum_exp(new: Expansion) -> Tensor | None:
    """Less the largest finite term, so that no exponential overflows."""
    x, axes = new.input(0), reduced_axes(new)
    if not axes and (axes is None or new.attributes.get("noop_with_empty_axes") or not x.rank):
        return None if axes is None else x
    axes, element = axes or list(range(x.rank)), x.element
    x = x if element == TensorProto.DOUBLE else x.cast()
    largest = x.reduce("ReduceMax", axes)
    shift = (largest - largest).equals(0).then("Where", largest, 0)
    total = (x - shift).then("Exp").reduce("ReduceSum", axes).then("Log") + shift
    kept = total if new.attributes.get("keepdims", 1) else total.then("Squeeze", np.array(axes))
    return kept.cast(element)


def _last_extreme(new: Expansion) -> Tensor | None:
    """torch-mlir takes a dynamic length for -1."""
    if not new.attributes.get("select_last_index"):
        return None
    x = new.input(0)
    axis = x.axis(new.attributes.get("axis", 0))
    return x.size(axis) - 1 - new.respelled(x.flipped(axis), select_last_index=None)


def _exclusive_sum(new: Expansion) -> Tensor | None:
    """torch-mlir subtracts each term from a sum that holds it, and that it may have swamped."""
    x, named = new.input(0), new.input(1).contents
    if not new.attributes.get("exclusive") or named is None:
        return None
    axis = x.axis(named.item())
    places = x.size(axis).positions()
    neighbours = places + 1 if new.attributes.get("reverse") else places - 1
    held = neighbours.clamp_min(0).clamp_max(x.size(axis) - 1)
    sums = new.respelled(x, new.input(1), exclusive=None).take(held, axis)
    return held.equals(neighbours).along(axis, x.rank).then("Where", sums, 0)


RULES: dict[str, Rule] = {
    "ArgMax": _last_extreme,
    "ArgMin": _last_extreme,
    "CumSum": _exclusive_sum,
    "Gemm": _gemm,
    "MatMul": _matrix_product,
    "ReduceLogSumExp": _log_sum_exp,
}
