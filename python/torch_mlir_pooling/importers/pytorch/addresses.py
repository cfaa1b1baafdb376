"""Reads and writes through `as_strided`, as indexing that does not depend on any layout.

torch-mlir's decompositions keep a graph's values but not its strides, so this comes before them.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule

from .aliases import Aliases
from .symbolic_sizes import memory_order


def index_in_place_of_as_strided(module: GraphModule) -> None:
    """Rewrite the reads in a graph that has no in-place ops, by the strides that it records.

    A read of an input that has gaps in memory is left to torch-mlir.
    """
    origins = Aliases(module).origins
    for node in module.graph.find_nodes(
        op="call_function", target=torch.ops.aten.as_strided.default
    ):
        source, sizes, strides, offset = (*node.args, node.kwargs.get("storage_offset"))[:4]
        owner = origins[source].owner
        memory = owner.meta["val"]
        start = source.meta["val"].storage_offset() if offset is None else offset
        order = memory_order(memory)
        if order is not None and type(start) is type(memory.storage_offset()) is int:
            node.target, node.kwargs = _read, {}
            node.args = (owner, order, sizes, strides, start - memory.storage_offset())
    module.recompile()


def as_strided_scatter(
    base: torch.Tensor,
    values: torch.Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    offset: int | None = None,
) -> torch.Tensor:
    """A decomposition of the op of this name, for which torch-mlir has no lowering."""
    if (order := memory_order(base)) is None:
        raise NotImplementedError(
            "the model writes through as_strided to a tensor that has gaps in memory, "
            'which only backend="native" can do'
        )
    first = 0 if offset is None else offset - base.storage_offset()
    addresses, in_memory = _addresses(base, sizes, strides, first), base.permute(order)
    written = in_memory.reshape(-1).index_put((addresses.reshape(-1),), values.reshape(-1))
    return written.view(in_memory.shape).permute([order.index(n) for n in range(base.dim())])


def _read(
    base: torch.Tensor, order: list[int], sizes: Sequence[int], strides: Sequence[int], first: int
) -> torch.Tensor:
    addresses = _addresses(base, sizes, strides, first)
    return base.permute(order).reshape(-1)[addresses.reshape(-1)].view(addresses.shape)


def _addresses(
    base: torch.Tensor, sizes: Sequence[int], strides: Sequence[int], first: Any
) -> torch.Tensor:
    steps = list(zip(sizes, strides, strict=True))
    if first < 0 or first + sum((size - 1) * stride for size, stride in steps) >= base.numel():
        raise NotImplementedError(
            'the model reaches outside a tensor with as_strided, which only backend="native" can do'
        )
    addresses = torch.full((), first)
    for size, stride in steps:
        addresses = addresses.unsqueeze(-1) + torch.arange(size) * stride
    return addresses
