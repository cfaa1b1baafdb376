"""Letting torch-mlir's shape refinement see through the code that replaces an ONNX op.

ONNX loses sizes at a `Reshape` or a `Pad` whose arguments are computed. torch-mlir finds them again
later, and some of its lowerings need them, but it can follow only Torch ops. So the result passes
through a view that changes nothing, whose sizes are Torch arithmetic on those of the input.
"""

from typing import Any

from torch_mlir import ir

from ..emitters.linalg.tensors import physical
from ..ops.sizes import substitute, symbol, symbols_in
from .groups import Group, OrderedTensor
from .mlir.torch_builder import aten, torch_integers
from .mlir.torch_values import QUANTIZED, Dimension, declared
from .pooling.onnx_operators import onnx_function


def has_lost_its_sizes(group: Group[Any]) -> bool:
    """Whether a group of an ONNX model has more dynamic dimensions than the model's input."""
    function = onnx_function(group.op)
    if function is None or declared(group.results[0].value)[1] in QUANTIZED:
        return False
    inputs = function.regions[0].blocks[0].arguments
    given = _dynamic_dimensions(inputs[0]) if len(inputs) else 0
    handles = symbols_in(group.description.result_shape)
    follows_input = bool(handles) and all(isinstance(handle, Dimension) for handle in handles)
    return follows_input and _dynamic_dimensions(group.operands[0].value) > given


def _dynamic_dimensions(value: ir.Value) -> int:
    return (declared(value)[0] or []).count(None)


def with_sizes_stated(value: ir.Value, ordered: OrderedTensor, group: Group[Any]) -> ir.Value:
    """A view of `value`, which takes the place of `ordered`."""
    shape = physical(group.description.result_shape, ordered.order)
    read = {handle: symbol(group.past_neighbours(handle)) for handle in symbols_in(tuple(shape))}
    return aten("view", value.type, value, torch_integers(substitute(tuple(shape), read)))
