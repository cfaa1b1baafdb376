"""Keeping the pooling ops of an FX graph recognisable."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from ...ops.frontends import aten
from ...torch_internals import OpOverload, pytree

ALIASES = (torch.ops.aten.alias.default, torch.ops.aten.detach.default)


def pooling_name(target: object) -> str | None:
    """The name in `aten.OPS` of an FX node's target, if it is a pooling op."""
    if not isinstance(target, OpOverload):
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
        # An op with several results, such as a maximum with its indices, has a tuple here.
        value = node.meta.get("val")
        if pytree.tree_any_only(torch.Tensor, _has_fixed_symbol, value):
            node.meta["val"] = pytree.tree_map_only(torch.Tensor, _settled, value)
            node.meta.pop("tensor_meta", None)


def _has_fixed_symbol(tensor: torch.Tensor) -> bool:
    return any(map(_is_fixed_symbol, tensor.shape))


def _settled(tensor: torch.Tensor) -> torch.Tensor:
    def plain(sizes: Sequence[Any]) -> list[Any]:
        return [int(size) if _is_fixed_symbol(size) else size for size in sizes]

    return tensor.new_empty_strided(plain(tensor.shape), plain(tensor.stride()))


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


def graph_modules(root: torch.fx.GraphModule) -> list[torch.fx.GraphModule]:
    return [module for module in root.modules() if isinstance(module, torch.fx.GraphModule)]
