"""Native kernels as an operator that Inductor can schedule."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ...description.sizes import substitute
from .op import NativeOp, Sizes

_library = torch.library.Library("mlir_pooling", "DEF")  # type: ignore[no-untyped-call]
# The kernels take either memory format, so Inductor need not restore the traced one.
_library.define(  # type: ignore[no-untyped-call]
    "pool(str call, Tensor[] tensors, SymInt[] integers) -> Tensor[]",
    tags=(torch.Tag.flexible_layout,),
)
_ops: dict[str, NativeOp] = {}


class _Names(dict[Any, Any]):
    def __missing__(self, handle: Any) -> str:
        return str(handle)


def call_as_operator(graph: Graph, op: NativeOp, values: Sequence[Node]) -> Node:
    # Inductor caches its code on disk by the graph's text, so the key spells out the whole call.
    key = repr(substitute(op.call, _Names()))
    _ops.setdefault(key, op)
    slots = {slot for _, slot in op.call.tensors}
    tensors = [value for slot, value in enumerate(values) if slot in slots]
    integers = [value for slot, value in enumerate(values) if slot not in slots]
    return graph.call_function(torch.ops.mlir_pooling.pool.default, (key, tensors, integers))


def _in_order(op: NativeOp, tensors: Sequence[torch.Tensor], integers: Sequence[Any]) -> list[Any]:
    values = list(integers)
    for (_, slot), tensor in zip(op.call.tensors, tensors, strict=True):
        values.insert(slot, tensor)
    return values


def _run(key: str, tensors: Sequence[torch.Tensor], integers: Sequence[int]) -> list[torch.Tensor]:
    return list(_ops[key].run(*_in_order(_ops[key], tensors, integers)))


def _trace(
    key: str, tensors: Sequence[torch.Tensor], integers: Sequence[Any]
) -> list[torch.Tensor]:
    """Results like those of `_run`. PyTorch's own shape functions can work on symbolic sizes."""
    op = _ops[key]
    values = _in_order(op, tensors, integers)
    arguments = list(substitute(op.call.arguments, Sizes(values)))
    for position, slot in op.call.tensors:
        arguments[position] = values[slot].float() if op.call.requantization else values[slot]
    traced = getattr(torch.ops.aten, op.call.name).default(*arguments)
    shape = (traced[0] if isinstance(traced, tuple) else traced).shape
    return [
        torch.empty(shape, dtype=getattr(torch, element.value), memory_format=op.layout(values))
        for element in op.pooling.result_elements
    ]


_library.impl("pool", _run, "CPU")  # type: ignore[no-untyped-call]
torch.library.register_fake("mlir_pooling::pool", _trace, lib=_library)
