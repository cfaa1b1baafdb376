"""Fusing the nodes of an FX graph that come just before and after a pooling into its call."""

import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch.fx import Node

from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ...ops.frontends.aten_neighbours import DEQUANTIZE, PADS, QUANTIZE, Given, Neighbour
from ...torch_internals import OpOverload, schema_of
from .calls import as_tuple, element_of, spec_of
from .dataflow import is_in_place, is_private, writes_between
from .fx_calls import GraphCall, bound_arguments, read_call
from .layouts import layout_for

# No more ops than this are fused on either side, which bounds the size of a kernel.
_LONGEST = 8


@dataclass(frozen=True)
class _Link:
    """`node` makes `result` of `source`. A BatchNorm's result is picked out of a tuple."""

    source: Node
    node: Node
    result: Node


def with_neighbours(node: Node, found: GraphCall) -> GraphCall:
    """The call of a pooling node, with as many neighbours as a kernel can take."""
    name, source = found.call.name, found.values[0]
    # Autocast's cast of the input is no node of an exported graph.
    if found.call.describe().pooling.is_backward or _type(source) != _type(node):
        return found
    before: list[_Link] = []
    for link in _upstream(source):
        if not (longer := _fused(node, name, [link, *before], [])):
            break
        found, before = longer, [link, *before]
    after: list[_Link] = []
    for link in _downstream(found.results[0]):
        if not (longer := _fused(node, name, before, [*after, link])):
            break
        found, after = longer, [*after, link]
    return found


def _upstream(value: Node) -> Iterator[_Link]:
    for _ in range(_LONGEST):
        node = value.all_input_nodes[0] if value.target is operator.getitem else value
        # Reading the integers again is cheaper than reading what another reader needs made of them.
        is_shared = len(value.users) > 1 and DEQUANTIZE not in str(node.target)
        if is_shared or not isinstance(node.target, OpOverload) or _result_of(node) is not value:
            return
        tensors = [other for other in node.all_input_nodes if _rank(other) == _rank(value)]
        if not tensors:
            return
        source = next((other for other in tensors if _sizes(other) == _sizes(value)), tensors[0])
        yield _Link(source, node, value)
        value = source


def _downstream(values: Sequence[Node]) -> Iterator[_Link]:
    for _ in range(_LONGEST):
        pairs = [(value, reader) for value in values for reader in value.users]
        if len(pairs) != 1 or not isinstance(pairs[0][1].target, OpOverload):
            return
        if (result := _result_of(pairs[0][1])) is None:
            return
        yield _Link(*pairs[0], result)
        values = [result]


def _result_of(node: Node) -> Node | None:
    """The node of an op's first result, if nothing reads another."""
    if isinstance(node.meta.get("val"), torch.Tensor):
        return node
    read = [user for user in node.users if user.users or user.target is not operator.getitem]
    is_first = len(read) == 1 and read[0].target is operator.getitem and read[0].args[1] == 0
    return read[0] if is_first and _rank(read[0]) is not None else None


def _fused(node: Node, name: str, before: list[_Link], after: list[_Link]) -> GraphCall | None:
    links = [*before, *after]
    own = {node, *(link.node for link in links)}
    # The one call reads everything at once, and leaves out the writes of the ops in it.
    if writes_between((before[0].node if before else node), after[-1].node if after else node, own):
        return None
    if before and is_in_place(before[0].node) and not is_private(before[0].source):
        return None
    try:
        found = read_call(node, name, before[0].source if before else None)
        values = list(found.values)
        neighbours = tuple(_neighbour(link, values) for link in links)
        count = len(before)
        call = replace(found.call, before=neighbours[:count], after=neighbours[count:])
        pooling = call.describe().pooling
    except (InvalidPoolingError, UnsupportedPoolingError):
        return None
    # The indices may be read before the last neighbour runs, so the call cannot wait for that.
    if call.indices and any(value > node for value in values):
        return None
    # Later ops were traced for the strides that these would have given.
    for link in links:
        ends = (link.source.meta["val"], link.result.meta["val"])
        if len({layout_for(name, pooling, end, keeps_format=False) for end in ends}) > 1:
            return None
    results = ((after[-1].result,), *found.results[1:]) if after else found.results
    nodes = (tuple(link.node for link in side) for side in (before, after))
    return GraphCall(call, tuple(values), results, *nodes)


def _neighbour(link: _Link, values: list[Node]) -> Neighbour:
    """Read a link, and add the tensors that it reads to the call's `values`."""

    def plain(argument: Any) -> Any:
        if isinstance(argument, list | tuple):
            return tuple(map(plain, argument))
        if not isinstance(argument, Node):
            return element_of(argument) if isinstance(argument, torch.dtype) else argument
        example = argument.meta.get("val")
        if not (isinstance(example, torch.Tensor) and example.is_cpu):
            raise UnsupportedPoolingError("only run time knows an argument")
        sizes = _sizes(argument)
        if not all(map(str.isdigit, sizes)):
            raise UnsupportedPoolingError("only run time knows a tensor's shape")
        values.append(argument)
        return Given(len(values) - 1, replace(spec_of(example), shape=tuple(map(int, sizes))))

    space, name, overload = str(link.node.target).split(".")
    name = name.removesuffix("_")
    parameters = [parameter.name for parameter in schema_of(link.node.target).arguments]
    named = dict(zip(parameters, bound_arguments(link.node), strict=True))
    through = [parameter for parameter, value in named.items() if value is link.source]
    changes_type = name in (DEQUANTIZE, QUANTIZE)
    if (
        len(through) != 1
        or space != ("quantized_decomposed" if changes_type else "aten")
        or "out" in parameters
        or (is_in_place(link.node) and through != ["self"])
        or (_type(link.source) != _type(link.result)) != changes_type
        or (_sizes(link.source) != _sizes(link.result) and name not in PADS)
    ):
        raise UnsupportedPoolingError("it does not take each element on its own")
    arguments = tuple((key, plain(value)) for key, value in named.items() if key not in through)
    return Neighbour(f"{space}.{name}.{overload}", through[0], arguments)


def _rank(node: Node) -> int | None:
    example = node.meta.get("val")
    return example.dim() if isinstance(example, torch.Tensor) else None


def _sizes(node: Node) -> list[str]:
    """As text, since comparing symbolic sizes would add guards."""
    return list(map(str, node.meta["val"].shape))


def _type(node: Node) -> torch.dtype | None:
    return as_tuple(node.meta["val"])[0].dtype if "val" in node.meta else None
