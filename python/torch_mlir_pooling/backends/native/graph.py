"""Putting native kernels in place of the pooling nodes of an ATen graph."""

import itertools
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ...importers.pytorch.fx_graphs import graph_modules, pooling_name, restore_global_pooling
from ...importers.pytorch.locations import location_of
from ...ops.frontends.region_ops import TORCHVISION_OPS
from ...planner.kernels.choice import KERNELS
from ...planner.pooling import check_strategy
from ...report import Entry, Report, entry_for
from .dataflow import allow_any_layout, is_only_returned, quantized_values
from .fx_calls import GraphCall, read_call
from .fx_neighbours import with_neighbours
from .launch import kernel_of
from .layouts import layout_for
from .op import NativeOp

Insert = Callable[[Graph, NativeOp, Sequence[Node]], Node]

_REGION_OPS = [f"torchvision.{name}" for name in TORCHVISION_OPS]
_NO_KERNEL = "there is no native kernel for it, so torchvision runs it"


def call_directly(graph: Graph, op: NativeOp, values: Sequence[Node]) -> Node:
    return graph.call_function(op.run, tuple(values), name=f"native_{op.call.name}")


def replace_pooling(root: GraphModule, strict: bool, strategy: str | None = None) -> Report:
    """Rewrite an exported graph and those in it. Unless `strict`, a refused op stays PyTorch's.

    Its inputs may come in any layout. A result that it simply returns keeps its input's.
    """
    check_strategy(strategy, KERNELS)
    for module in graph_modules(root):
        allow_any_layout(module.graph)
    return _Rewrite(call_directly, strict, strategy, keeps_formats=True).apply(root)


def replace_pooling_as_traced(root: GraphModule, insert: Insert = call_directly) -> Report:
    """Rewrite a graph of `torch.compile`, in which every result has PyTorch's strides."""
    return _Rewrite(insert).apply(root)


@dataclass(frozen=True)
class _Rewrite:
    insert: Insert
    strict: bool = False
    strategy: str | None = None
    keeps_formats: bool = False

    def apply(self, root: GraphModule) -> Report:
        entries = []
        for module in graph_modules(root):
            restore_global_pooling(module)
            quantized = quantized_values(module.graph)
            for node in list(module.graph.nodes):
                if name := pooling_name(node.target):
                    entries.append(self._replace(root, node, name, node in quantized))
                elif (name := str(node.target).removesuffix(".default")) in _REGION_OPS:
                    entries.append(Entry(f"torch.{name}", location_of(node), None, _NO_KERNEL))
            module.recompile()
        return Report(entries)

    def _replace(self, root: GraphModule, node: Node, name: str, is_quantized: bool) -> Entry:
        full_name, location = f"torch.aten.{name}", location_of(node)
        try:
            found = read_call(node, name)
            found = found if is_quantized else with_neighbours(node, found)
        except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
            if self.strict:
                raise type(refusal)(f"{location}: error: {refusal.about(full_name)}") from None
            return Entry(full_name, location, None, str(refusal))
        results = itertools.chain(*found.results)
        keeps_format = self.keeps_formats and all(is_only_returned(root, r) for r in results)
        pooling = found.call.describe().pooling
        example = found.values[found.call.input_slot].meta["val"]
        layout = layout_for(name, pooling, example, keeps_format)
        kernel, _ = kernel_of(pooling, layout, self.strategy)
        op = NativeOp(found.call, location, self.strategy, keeps_format)
        # What a later neighbour reads may be defined only after the pooling.
        place = found.after[-1] if found.after and not found.call.indices else node
        with node.graph.inserting_before(place):
            _rewire(found, self.insert(node.graph, op, found.values))
        _erase_unused(node, *reversed(found.before))
        if is_quantized:
            # The op stays ours, since it finds the ATen op that takes such a tensor.
            return Entry(full_name, location, None, "its input is a quantized tensor")
        others = (*reversed(found.before), *found.after)
        fused = [f"torch.{str(other.target).removesuffix('.default')}" for other in others]
        plan = kernel.plan
        return entry_for(full_name, location, pooling, plan.name, plan.reason, fused, self.strategy)


def _rewire(found: GraphCall, call: Node) -> None:
    examples: list[Any] = []
    for position, replaced in enumerate(found.results):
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
        if not any(user.users or user.target is not operator.getitem for user in feeder.users):
            erase(feeder)
