"""Two things that eager PyTorch does and that tracing loses, put back into a graph."""

import torch
from torch.fx import GraphModule

from ...importers.pytorch.fx_graphs import graph_modules
from .dataflow import is_private

_aten = torch.ops.aten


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


def relu_in_place(module: GraphModule) -> None:
    """Tracing gives each ReLU a new result. Let it overwrite an input that nothing else reads."""
    for node in module.graph.find_nodes(op="call_function", target=_aten.relu.default):
        if is_private(node.all_input_nodes[0]):
            node.target = _aten.relu_.default
    module.recompile()
