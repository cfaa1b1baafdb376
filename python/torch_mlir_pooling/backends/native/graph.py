"""Putting native kernels in place of the pooling nodes of an ATen graph."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ...model_import.fx_graphs import pooling_name, restore_global_pooling
from ...model_import.locations import location_of
from ...planner.kernels.choice import check_strategy
from ...report import Entry, Report, entry_for
from .fx_calls import Site, read_site
from .op import NativeOp

Insert = Callable[[Graph, NativeOp, Sequence[Node]], Node]

# These hold only for the strides that were traced, and a result follows its input's real ones.
_VIEWS = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default)


def call_directly(graph: Graph, op: NativeOp, values: Sequence[Node]) -> Node:
    return graph.call_function(op.run, tuple(values), name=f"native_{op.call.name}")


def replace_pooling(
    root: GraphModule, strict: bool, strategy: str | None = None, insert: Insert = call_directly
) -> Report:
    """Rewrite `root` and the graphs in it. Unless `strict`, a refused op stays PyTorch's."""
    check_strategy(strategy)
    entries = []
    for module in root.modules():
        if isinstance(module, GraphModule):
            restore_global_pooling(module)
            for node in list(module.graph.nodes):
                if name := pooling_name(node.target):
                    entries.append(_replace(node, name, strict, strategy, insert))
                elif node.target in _VIEWS:
                    node.target = torch.ops.aten.reshape.default
            module.recompile()
    return Report(entries)


def _replace(node: Node, name: str, strict: bool, strategy: str | None, insert: Insert) -> Entry:
    full_name, location = f"torch.aten.{name}", location_of(node)
    try:
        site = read_site(node, name)
    except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
        if strict:
            raise type(refusal)(f"{location}: error: {refusal.about(full_name)}") from None
        return Entry(full_name, location, None, str(refusal))
    op = NativeOp(site.call, location, strategy)
    kernel, _ = op.kernel(op.layout([value.meta.get("val") for value in site.values]))
    graph = node.graph
    with graph.inserting_before(node):
        _rewire(site, insert(graph, op, site.values))
    _erase_unused(node, *site.fused[:1])
    fused = [f"torch.{str(other.target).removesuffix('.default')}" for other in site.fused]
    return entry_for(full_name, location, op.pooling, kernel.plan.kernel, kernel.plan.reason, fused)


def _rewire(site: Site, call: Node) -> None:
    examples: list[Any] = []
    for position, replaced in enumerate(site.results):
        result = call.graph.call_function(operator.getitem, (call, position))
        for old in replaced:
            result.meta = dict(old.meta)
            old.replace_all_uses_with(result)
        examples.append(result.meta.get("val"))
    if all(isinstance(example, torch.Tensor) for example in examples):
        call.meta["val"] = examples


def _erase_unused(pooling: Node, *feeders: Node) -> None:
    def erase(node: Node) -> None:
        for user in list(node.users):
            erase(user)
        node.graph.erase_node(node)

    erase(pooling)
    for feeder in feeders:
        if not feeder.users:
            erase(feeder)
