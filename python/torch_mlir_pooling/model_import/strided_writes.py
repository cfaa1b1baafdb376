"""A decomposition of a write through `as_strided`, for which torch-mlir has no lowering."""

from collections.abc import Sequence

import torch


def as_strided_scatter(
    base: torch.Tensor,
    values: torch.Tensor,
    sizes: Sequence[int],
    strides: Sequence[int],
    offset: int | None = None,
) -> torch.Tensor:
    """`base` with `values` in place of its elements at these addresses."""
    order = base.dim_order()
    in_memory = base.permute(order)
    first = 0 if offset is None else offset - base.storage_offset()
    last = first + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    if not in_memory.is_contiguous() or first < 0 or last >= base.numel():
        raise NotImplementedError(
            "the model writes through as_strided to a tensor that has gaps in memory, or past its "
            'end. Only backend="native" can do that'
        )
    addresses = torch.full((), first)
    for size, stride in zip(sizes, strides, strict=True):
        addresses = addresses.unsqueeze(-1) + torch.arange(size) * stride
    written = in_memory.reshape(-1).index_put((addresses.reshape(-1),), values.reshape(-1))
    return written.view(in_memory.shape).permute([order.index(n) for n in range(base.dim())])
