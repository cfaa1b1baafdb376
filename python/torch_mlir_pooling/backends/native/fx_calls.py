"""Reading the pooling nodes of an FX graph as the plain calls that the Torch frontend takes."""

import operator
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

from ...errors import UnsupportedPoolingError
from ...ops.frontends import aten
from ...ops.frontends.call import Opaque, TensorSpec
from ...ops.sizes import symbol
from ...torch_internals import autocasts_to_float32, schema_of
from .calls import Call, as_tuple, element_of


@dataclass(frozen=True)
class GraphCall:
    """A call in a graph: the nodes of its run-time values, and for each result those that it is."""

    call: Call
    values: tuple[Node, ...]
    results: tuple[tuple[Node, ...], ...]
    # The neighbours' nodes, in the order in which they run.
    before: tuple[Node, ...] = ()
    after: tuple[Node, ...] = ()


def bound_arguments(node: Node) -> list[Any]:
    parameters = schema_of(node.target).arguments
    defaults = [node.kwargs.get(p.name, p.default_value) for p in parameters[len(node.args) :]]
    # A schema lets one integer stand for a list of fixed length.
    return [
        [value] * parameter.N if parameter.N and not isinstance(value, list | tuple) else value
        for parameter, value in zip(parameters, [*node.args, *defaults], strict=True)
    ]


def read_call(node: Node, name: str, source: Node | None = None) -> GraphCall:
    """Read a pooling node, perhaps as if it had another `source`. Raises if it cannot be read."""
    values: list[Node] = []
    # Dimensions that the tracer proved equal share a symbol.
    symbols: dict[Any, Any] = {}

    def size(value: int | torch.SymInt, handle: tuple[int, int | None]) -> Any:
        if isinstance(value, int) or value.node.expr.is_number:
            return int(value)
        return symbols.setdefault(value.node.expr, symbol(handle))

    def plain(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return tuple(map(plain, argument))
        if not isinstance(argument, Node):
            return argument
        example, slot = argument.meta.get("val"), len(values)
        values.append(argument)
        if isinstance(example, int | torch.SymInt):
            return size(example, (slot, None))
        if not isinstance(example, torch.Tensor):
            return Opaque("is not known at compile time")
        if example.device.type != "cpu" or example.layout is not torch.strided:
            raise UnsupportedPoolingError(
                f"its tensors are on {example.device}, not dense on the CPU"
            )
        shape = tuple(size(length, (slot, d)) for d, length in enumerate(example.shape))
        return TensorSpec(shape, element_of(_dtype_in_op(node, name, example)))

    arguments, tensors = [], []
    first, *rest = bound_arguments(node)
    for position, argument in enumerate([source or first, *rest]):
        arguments.append(plain(argument))
        if isinstance(arguments[-1], TensorSpec):
            tensors.append((position, len(values) - 1))
    results = _result_nodes(node, aten.OPS[name][0].results)
    call = Call(name, tuple(arguments), tuple(tensors), indices=len(results) == 2)
    return GraphCall(call, tuple(values), results)


def _dtype_in_op(node: Node, name: str, argument: torch.Tensor) -> torch.dtype:
    """Export records no cast for autocast, which then shows only in the type of the result."""
    if not (argument.is_floating_point() and autocasts_to_float32(name)):
        return argument.dtype
    return as_tuple(node.meta.get("val", argument))[0].dtype


def _result_nodes(node: Node, count: int) -> tuple[tuple[Node, ...], ...]:
    if count == 1:
        return ((node,),)
    if any(user.target is not operator.getitem for user in node.users):
        raise UnsupportedPoolingError("its results are used as a tuple")
    values, indices = (tuple(u for u in node.users if u.args[1] == n and u.users) for n in (0, 1))
    return (values, indices) if indices else (values,)
