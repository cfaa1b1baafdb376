"""`Attention`, in the form in which the passes know it.

ONNX's own body always adds a mask of the scores' size, and loses the size of a head.
"""

import math

import numpy as np
from onnx import TensorProto

from ..expansion import Expansion, Rule, Tensor

_KNOWN = {"is_causal", "kv_num_heads", "q_num_heads", "scale", "softcap", "qk_matmul_output_mode"}


def _attention(new: Expansion) -> Tensor | None:
    """The body serves for a cache, a window or a second result."""
    given, mask = new.attributes, new.optional(3)
    counts = given.get("q_num_heads"), given.get("kv_num_heads"), given.get("kv_num_heads")
    if any(new.inputs[4:]) or len(new.results) > 1 or given.keys() - _KNOWN:
        return None
    query, key, value = (_by_head(new.input(n), count) for n, count in enumerate(counts))
    if not (query and key and value) or query.sizes[1] % key.sizes[1]:
        return None
    if mask and (mask.element not in (TensorProto.BOOL, query.element) or not mask.rank):
        return None
    batch, heads, rows, depth = query.sizes
    key, value = (_repeated(x, heads) for x in (key, value))
    scaled = query * given.get("scale", 1 / math.sqrt(depth))
    scores = scaled.then("MatMul", key.then("Transpose", perm=[0, 1, 3, 2]))
    if (cap := given.get("softcap", 0)) > 0:
        scores = (scores / cap).then("Tanh") * cap
    hidden = np.array(-np.inf, query.dtype)
    if mask:
        if mask.element == TensorProto.BOOL:
            mask = mask.then("Where", np.zeros_like(hidden), hidden)
        if (missing := key.sizes[2] - mask.sizes[-1]) != 0:
            mask = mask.then("Pad", new.integers([0] * (2 * mask.rank - 1) + [missing]), hidden)
        scores = scores + mask
    if given.get("is_causal"):
        places = query.size(2).positions().then("Unsqueeze", np.array([1]))
        scores = (key.size(2).positions() <= places).then("Where", scores, hidden)
    weights = scores.then("Softmax", axis=-1)
    if mask:
        weights = scores.reduce("ReduceMax", [-1]).equals(hidden).then("Where", 0, weights)
    result: Tensor = weights.then("MatMul", value)
    if new.input(0).rank == 4:
        return result
    return result.then("Transpose", perm=[0, 2, 1, 3]).reshaped(batch, rows, heads * value.sizes[3])


def _by_head(x: Tensor, heads: int | None) -> Tensor | None:
    """By batch item, head, token and feature, if the heads and their features are known."""
    if x.rank == 3 and heads and isinstance(width := x.shape[2], int) and width % heads == 0:
        x = x.reshaped(*x.sizes[:2], heads, width // heads).then("Transpose", perm=[0, 2, 1, 3])
    is_known = x.rank == 4 and all(isinstance(size, int) and size for size in x.shape[1::2])
    return x if is_known else None


def _repeated(x: Tensor, heads: int) -> Tensor:
    """Several heads of queries may share one of keys and values."""
    batch, own, count, width = x.sizes
    if own in (1, heads):
        return x
    spread = x.then("Unsqueeze", np.array([2])).then("Expand", np.array([heads // own, 1, 1]))
    return spread.reshaped(batch, heads, count, width)


RULES: dict[str, Rule] = {"Attention": _attention}
