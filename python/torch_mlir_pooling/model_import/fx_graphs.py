"""Keeping the pooling ops of an FX graph recognisable."""

from collections.abc import Mapping
from typing import Any

import torch

from ..frontends import aten

ALIASES = (torch.ops.aten.alias.default, torch.ops.aten.detach.default)


def pooling_name(target: object) -> str | None:
    """The name in `aten.OPS` of an FX node's target, if it is a pooling op."""
    if not isinstance(target, torch._ops.OpOverload):
        return None
    name = str(target).removeprefix("aten.").removesuffix(".default")
    return name if name in aten.OPS else None


def without_pooling(decompositions: Mapping[Any, Any]) -> dict[Any, Any]:
    return {op: rule for op, rule in decompositions.items() if pooling_name(op) is None}


def remove_aliases(graph: torch.fx.Graph) -> None:
    """Autograd saves indices through aliases, which torch-mlir cannot always lower."""
    for node in list(graph.nodes):
        if node.target in ALIASES and graph.output_node() not in node.users:
            node.replace_all_uses_with(node.args[0])
            graph.erase_node(node)


def settle_fixed_sizes(graph: torch.fx.Graph) -> None:
    """Export may fix a size midway. torch-mlir rejects types that have it as dynamic till then."""
    for node in graph.nodes:
        value = node.meta.get("val")
        if isinstance(value, torch.Tensor) and any(map(_is_fixed_symbol, value.shape)):
            sizes = [int(size) if _is_fixed_symbol(size) else size for size in value.shape]
            node.meta["val"] = value.new_empty(sizes)
            node.meta.pop("tensor_meta", None)


def _is_fixed_symbol(size: int | torch.SymInt) -> bool:
    return isinstance(size, torch.SymInt) and not size.node.expr.free_symbols


def restore_global_pooling(module: torch.fx.GraphModule) -> None:
    """PyTorch turns an adaptive average to size 1 into a mean. Turn such means, only, back."""
    for node in module.graph.find_nodes(op="call_function", target=torch.ops.aten.mean.dim):
        if len(node.args) != 3 or node.kwargs or "adaptive_avg_pool" not in _origin(node):
            continue
        source, dimensions, keeps_dimensions = node.args
        rank = len(dimensions)
        if keeps_dimensions and rank in (2, 3) and set(dimensions) == set(range(-rank, 0)):
            node.target = getattr(torch.ops.aten, f"adaptive_avg_pool{rank}d").default
            node.args = (source, [1] * rank)
    module.recompile()


def _origin(node: torch.fx.Node) -> str:
    """The function or module that a node was traced from, in snake case."""
    traced_from = [node.meta.get("torch_fn"), *(node.meta.get("source_fn_stack") or ())[-1:]]
    return str(traced_from).replace("AdaptiveAvgPool", "adaptive_avg_pool")
