"""A graph's native op as an operator that Inductor can schedule and cache."""

import dataclasses
import functools
import json
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ...ops.elements import Element
from ...ops.frontends.aten_neighbours import Given, Neighbour
from ...ops.frontends.call import TensorSpec
from ...ops.sizes import Expr
from .calls import Call, as_tuple, aten_op, dtype_of, run_neighbours
from .layouts import dense_strides, layout_for
from .op import NativeOp

_library: Any = torch.library.Library("mlir_pooling", "FRAGMENT")  # type: ignore[no-untyped-call]
# The kernels take either memory format, so Inductor need not restore the traced one.
_library.define(
    "pool(str op, Tensor[] tensors, SymInt[] integers) -> Tensor[]",
    tags=(torch.Tag.flexible_layout,),
)
_MAKERS: dict[str, Callable[..., Any]] = {
    maker.__name__: maker for maker in (Call, TensorSpec, Neighbour, Given, Element, Expr)
}


def call_as_operator(graph: Graph, op: NativeOp, values: Sequence[Node]) -> Node:
    # Another process runs this call from Inductor's cache, so the text must spell out the whole op.
    text = json.dumps((op.call, op.location), default=_spelled_out)
    slots = _tensor_slots(op.call)
    tensors = [value for slot, value in enumerate(values) if slot in slots]
    integers = [value for slot, value in enumerate(values) if slot not in slots]
    return graph.call_function(torch.ops.mlir_pooling.pool.default, (text, tensors, integers))


def _tensor_slots(call: Call) -> list[int]:
    return [*(slot for _, slot in call.tensors), *(given.slot for given in call.given)]


def _spelled_out(value: Any) -> dict[str, Sequence[Any]]:
    """An object as the name of its maker, and that maker's arguments."""
    if isinstance(value, Expr):
        return {"Expr": (value.operator, *value.operands)}
    if isinstance(value, Element):
        return {"Element": (value.value,)}
    return {type(value).__name__: [getattr(value, f.name) for f in dataclasses.fields(value)]}


def _made(value: Any) -> Any:
    if isinstance(value, dict):
        ((maker, arguments),) = value.items()
        return _MAKERS[maker](*_made(arguments))
    return tuple(map(_made, value)) if isinstance(value, list) else value


@functools.lru_cache(maxsize=256)
def _op_for(text: str) -> NativeOp:
    return NativeOp(*_made(json.loads(text)))


def _in_order(call: Call, tensors: Sequence[torch.Tensor], integers: Sequence[Any]) -> list[Any]:
    values = list(integers)
    for slot, tensor in zip(_tensor_slots(call), tensors, strict=True):
        values.insert(slot, tensor)
    return values


def _run(text: str, tensors: Sequence[torch.Tensor], integers: Sequence[int]) -> list[torch.Tensor]:
    op = _op_for(text)
    return list(op.run(*_in_order(op.call, tensors, integers)))


def _trace(
    text: str, tensors: Sequence[torch.Tensor], integers: Sequence[Any]
) -> list[torch.Tensor]:
    """Results like those of `_run`. PyTorch's own shape functions can work on symbolic sizes."""
    call = _op_for(text).call
    values, pooling = _in_order(call, tensors, integers), call.describe().pooling
    source, *rest = call.aten_arguments(values)
    traced = aten_op(call.name)(run_neighbours(call.before, source, values), *rest)
    shape = as_tuple(traced)[0].shape
    layout = layout_for(call.name, pooling, values[call.input_slot], keeps_format=False)
    strides = dense_strides(shape, layout.in_results, layout.channels)
    dtypes = map(dtype_of, pooling.result_elements)
    return [source.new_empty_strided(shape, strides, dtype=dtype) for dtype in dtypes]


_library.impl("pool", _run, "CPU")
torch.library.register_fake("mlir_pooling::pool", _trace, lib=_library)
