"""Activations that torch-mlir gets wrong far from zero."""

import ml_dtypes
import numpy as np

from ..expansion import Expansion, Rule, Tensor


def _softplus(new: Expansion) -> Tensor:
    """No exponential overflows, and a small one is not lost beside 1."""
    x = new.input(0)
    small = x.then("Abs").then("Neg").then("Exp")
    logarithm = (small < 1e-3).then("Where", small - small * small / 2, (1 + small).then("Log"))
    return (x < 0).then("Where", 0, x) + logarithm


def _clip(new: Expansion) -> Tensor | None:
    """A bound that is left out is the last finite number, so it clips an infinity."""
    x, lowest, highest = new.input(0), new.optional(1), new.optional(2)
    if (lowest and highest) or new.attributes or x.dtype.kind in "iub":
        return None
    largest = np.array(ml_dtypes.finfo(x.dtype).max, x.dtype)
    return new.respelled(x, lowest or np.array(-largest), highest or largest)


RULES: dict[str, Rule] = {"Clip": _clip, "Softplus": _softplus}
