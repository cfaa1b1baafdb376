"""Ops of which torch-mlir gets one case wrong."""

from ..expansion import Expansion, Tensor


def gemm(new: Expansion) -> Tensor | None:
    """torch-mlir ignores `alpha` where there is no bias."""
    alpha = new.attributes.get("alpha", 1.0)
    if alpha == 1 or new.optional(2):
        return None
    return new.respelled(new.input(0), new.input(1), alpha=None) * alpha
