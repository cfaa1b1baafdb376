"""Pools that an exporter has written as reductions."""

from onnx import TensorProto

from ..expansion import Expansion, Rule, Tensor

_POOLS = {"ReduceMean": "GlobalAveragePool", "ReduceMax": "GlobalMaxPool"}
_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE)
_RANKS = range(3, 6)


def reduced_axes(new: Expansion) -> list[int] | None:
    """The axes that a reduction names, or None if only run time knows them."""
    if (given := new.optional(1)) is None:
        return list(new.attributes.get("axes", ()))
    return None if (axes := given.contents) is None else list(axes.ravel().tolist())


def _is_pool(new: Expansion) -> bool:
    if new.node.domain or new.node.op_type not in _POOLS:
        return False
    x = new.input(0)
    if x.rank not in _RANKS or x.element not in _FLOATS or 0 in x.shape:
        return False
    return sorted(map(x.axis, reduced_axes(new) or ())) == list(range(2, x.rank))


def _pool(new: Expansion) -> Tensor | None:
    if not _is_pool(new):
        return None
    x = new.input(0)
    pooled = x.then(_POOLS[new.node.op_type])
    new.nodes[-1].name = new.node.name
    return pooled if new.attributes.get("keepdims", 1) else pooled.then("Flatten", axis=1)


def _quantize_first(new: Expansion) -> Tensor | None:
    """A pool is fused only with a quantization that reads it directly."""
    flat = new.input(0).producer
    pool = flat.input(0).producer if flat and flat.node.op_type == "Flatten" else None
    if not (flat and pool and pool.node.op_type in _POOLS.values()):
        return None
    if not new.input(1).is_ranked or new.input(1).rank:
        return None
    stored = new.respelled(Tensor(new, pool.result.name), new.input(1), new.optional(2))
    return stored.then("Flatten", **flat.attributes)


POOLS: dict[str, Rule] = dict.fromkeys(_POOLS, _pool)
QUANTIZED_POOLS: dict[str, Rule] = {"QuantizeLinear": _quantize_first}
