"""A graph's native op as an operator that Inductor can schedule and cache."""

import ast
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, Node

from ...ops.elements import Element
from ...ops.frontends.call import TensorSpec
from ...ops.pooling import Quantized, Requantization
from ...ops.sizes import Expr, symbol, symbols_in
from .calls import Call, as_tuple, aten_op, dtype_of
from .layouts import dense_strides, layout_for
from .op import NativeOp

_library: Any = torch.library.Library("mlir_pooling", "FRAGMENT")  # type: ignore[no-untyped-call]
# The kernels take either memory format, so Inductor need not restore the traced one.
_library.define(
    "pool(str op, Tensor[] tensors, SymInt[] integers) -> Tensor[]",
    tags=(torch.Tag.flexible_layout,),
)
_MAKERS: dict[str, Callable[..., Any]] = {
    maker.__name__: maker
    for maker in (Call, TensorSpec, Requantization, Quantized, Element, symbol)
}


def call_as_operator(graph: Graph, op: NativeOp, values: Sequence[Node]) -> Node:
    # Another process runs this call from Inductor's cache, so the text must spell out the whole op.
    text = repr(_as_literal((op.call, op.location)))
    slots = {slot for _, slot in op.call.tensors}
    tensors = [value for slot, value in enumerate(values) if slot in slots]
    integers = [value for slot, value in enumerate(values) if slot not in slots]
    return graph.call_function(torch.ops.mlir_pooling.pool.default, (text, tensors, integers))


def _as_literal(value: Any) -> Any:
    """An object becomes a dict from the name of its maker to that maker's arguments."""
    if isinstance(value, tuple):
        return tuple(map(_as_literal, value))
    if isinstance(value, Expr):
        return {"symbol": tuple(symbols_in(value))}
    if isinstance(value, Element):
        return {"Element": (value.value,)}
    if dataclasses.is_dataclass(value):
        fields = tuple(getattr(value, field.name) for field in dataclasses.fields(value))
        return {type(value).__name__: _as_literal(fields)}
    return value


def _from_literal(value: Any) -> Any:
    if isinstance(value, dict):
        ((maker, arguments),) = value.items()
        return _MAKERS[maker](*_from_literal(arguments))
    return tuple(map(_from_literal, value)) if isinstance(value, tuple) else value


@functools.lru_cache(maxsize=256)
def _op_for(text: str) -> NativeOp:
    return NativeOp(*_from_literal(ast.literal_eval(text)))


def _in_order(call: Call, tensors: Sequence[torch.Tensor], integers: Sequence[Any]) -> list[Any]:
    values = list(integers)
    for (_, slot), tensor in zip(call.tensors, tensors, strict=True):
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
    traced = aten_op(call.name)(source.float() if call.requantization else source, *rest)
    shape = as_tuple(traced)[0].shape
    layout = layout_for(call.name, pooling, values[call.input_slot], keeps_format=False)
    strides = dense_strides(shape, layout.in_results, layout.channels)
    return [
        source.new_empty_strided(shape, strides, dtype=dtype_of(element))
        for element in pooling.result_elements
    ]


_library.impl("pool", _run, "CPU")
torch.library.register_fake("mlir_pooling::pool", _trace, lib=_library)
