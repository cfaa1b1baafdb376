"""What an FX graph does with a value: whether it writes to it, views it or only returns it."""

import operator
import re
from collections.abc import Container
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ...importers.pytorch.aliases import aliased_operands
from ...importers.pytorch.fx_graphs import graph_modules
from ...torch_internals import HigherOrderOperator

_aten = torch.ops.aten
# These match ATen's ops and the functions that Dynamo records, but not `quantized_decomposed`.
_QUANTIZES = re.compile(r"(^aten\.|^|method )(quantize_per_|_make_per_\w+_quantized_tensor)")
_UNQUANTIZES = re.compile(r"dequantize|int_repr|size")
# Each of these returns memory of its own. A schema cannot tell: dropout's hides an alias.
_ALLOCATING = re.compile(
    r"aten\.(conv(olution|(_transpose)?\dd)|\w*(batch|group|instance)_norm\w*|add|sub|mul|cat|addmm)"
    r"\.(default|Tensor|padding|input)"
)
_NORMALIZATIONS = (_aten.batch_norm.default, _aten.instance_norm.default)


def writes_between(first: Node, last: Node, others_than: Container[Node]) -> bool:
    """Whether an op that runs after `first` and before `last` may write to any tensor."""
    node = first
    while node is not last:
        if node not in others_than and _may_write(node):
            return True
        node = node.next
    return False


def _may_write(node: Node) -> bool:
    # Their schemas do not say that these update their running statistics.
    is_training = node.target in _NORMALIZATIONS and bool(node.args[5])
    return is_training or _is_opaque(node) or is_in_place(node)


def is_in_place(node: Node) -> bool:
    return any(is_write for _, is_write in aliased_operands(node))


def is_private(value: Node) -> bool:
    """Whether a value has one reader, and its memory can be reached in no other way."""
    while len(value.users) == 1 and is_in_place(value) and isinstance(value.args[0], Node):
        value = value.args[0]
    if value.target is not operator.getitem:
        return len(value.users) == 1 and _allocates(value)
    maker = value.all_input_nodes[0]
    readers = [reader for part in maker.users if part.args == value.args for reader in part.users]
    return len(readers) == 1 and _allocates(maker)


def _allocates(node: Node) -> bool:
    return bool(_ALLOCATING.fullmatch(str(node.target)))


def quantized_values(graph: Graph) -> set[Node]:
    """The nodes that will be quantized tensors, which the tracers record as float32 ones."""
    found: set[Node] = set()
    for node in graph.nodes:
        name = str(node.target)
        follows_one = not found.isdisjoint(node.all_input_nodes) and not _UNQUANTIZES.search(name)
        if follows_one or _QUANTIZES.search(name):
            found.add(node)
    return found


def is_only_returned(root: GraphModule, value: Node) -> bool:
    """Whether no op can see the value on its way to the caller of `root`."""
    output = value.graph.output_node()
    if any(user is not output for user in value.users):
        return False
    if value.graph is root.graph:
        return True
    # A region, such as one under `no_grad`, is a graph that a higher-order op runs.
    returned: Any = output.args[0]
    positions = [n for n, node in enumerate(returned) if node is value]
    return all(
        result.target is operator.getitem
        and (result.args[1] not in positions or is_only_returned(root, result))
        for region in _regions_running(root, value.graph)
        for result in region.users
    )


def allow_any_layout(graph: Graph) -> None:
    """Let each view that is only read make a copy, where the real strides allow no view.

    Export records `reshape` and `contiguous().view` as a bare view if the example's layout allows
    one. A view that is written through stays a view, so that no write can be lost.
    """
    for target in (_aten.view.default, _aten._unsafe_view.default):
        for node in graph.find_nodes(op="call_function", target=target):
            if not _is_written_through(node):
                node.target = _aten.reshape.default


def _is_written_through(view: Node) -> bool:
    for user in view.users:
        aliases = [is_write for operand, is_write in aliased_operands(user) if operand is view]
        if _is_opaque(user) or any(aliases):
            return True
        if (aliases or user.target is operator.getitem) and _is_written_through(user):
            return True
    return False


def _is_opaque(node: Node) -> bool:
    return node.op in ("call_module", "call_method") or isinstance(node.target, HigherOrderOperator)


def _regions_running(root: GraphModule, graph: Graph) -> list[Node]:
    references = (n for m in graph_modules(root) for n in m.graph.find_nodes(op="get_attr"))
    held = {node: getattr(node.graph.owning_module, str(node.target), None) for node in references}
    return [r for node in held if getattr(held[node], "graph", None) is graph for r in node.users]
