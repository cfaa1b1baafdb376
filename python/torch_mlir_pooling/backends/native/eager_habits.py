"""Two things that eager PyTorch does and that tracing loses, put back into a graph."""

import operator

import torch
from torch.fx import Graph, GraphModule, Node

from .graph import graph_modules

_aten = torch.ops.aten
# Each of these returns memory of its own, which no other tensor shares.
_ALLOCATING = (
    _aten.convolution.default,
    _aten._native_batch_norm_legit_no_training.default,
    _aten._native_batch_norm_legit_functional.default,
    _aten.add.Tensor,
    _aten.addmm.default,
)


def contiguous_after_max_pool1d(root: GraphModule) -> None:
    """Without a gradient, eager's 1-D max is contiguous, while a traced one follows its input."""
    for module in graph_modules(root):
        for target in (torch.max_pool1d, torch.nn.functional.max_pool1d):
            for node in module.graph.find_nodes(op="call_function", target=target):
                result = node.meta.get("example_value")
                if isinstance(result, torch.Tensor) and not result.requires_grad:
                    readers = list(node.users)
                    with module.graph.inserting_after(node):
                        contiguous = module.graph.call_method("contiguous", (node,))
                    contiguous.meta = dict(node.meta)
                    for reader in readers:
                        reader.replace_input_with(node, contiguous)
                    module.recompile()


def relu_in_place(graph: Graph) -> None:
    """Tracing gives each ReLU a new result. Let it overwrite an input that nothing else reads."""
    for node in graph.find_nodes(op="call_function", target=_aten.relu.default):
        if _is_private(node.all_input_nodes[0]):
            node.target = _aten.relu_.default


def _is_private(value: Node) -> bool:
    if value.target is not operator.getitem:
        return len(value.users) == 1 and value.target in _ALLOCATING
    maker = value.all_input_nodes[0]
    readers = [reader for part in maker.users if part.args == value.args for reader in part.users]
    return len(readers) == 1 and maker.target in _ALLOCATING
