"""The memory format that a kernel works in, and the one that its results must have."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...ops.pooling import Pooling
from ...torch_internals import suggest_memory_format

# On the CPU, PyTorch gives these ops and their gradients contiguous results, whatever the input's
# format. The others follow the input.
_ALWAYS_CONTIGUOUS = re.compile(
    r"max_pool1d$|(avg_pool|_?adaptive_avg_pool|adaptive_max_pool|max_unpool)3d|fractional"
)


@dataclass(frozen=True)
class Layout:
    """Whether the channels lie last in memory."""

    in_kernel: bool
    in_results: bool
    # The dimension of the channels, which is the first if there is no batch.
    channels: int = 1


def layout_for(name: str, pooling: Pooling, input: torch.Tensor, keeps_format: bool) -> Layout:
    """PyTorch's layout for the op's results or, with `keeps_format`, that of the input."""
    if name in ("max_pool3d", "max_pool3d_with_indices") and input.dim() == 4:
        # No other op follows the format of an input that has no batch.
        batched = input.unsqueeze(0)
        is_last = batched.is_contiguous(memory_format=torch.channels_last_3d)
        follows = is_last and not batched.is_contiguous()
        return Layout(follows, follows, channels=0)
    if len(pooling.batch) != 2:
        return Layout(False, False)
    # PyTorch runs a 1-D pool as a 2-D one of height 1.
    planes = input.unsqueeze(-2) if input.dim() == 3 else input
    in_input = suggest_memory_format(planes) != torch.contiguous_format
    # This average is a mean in PyTorch, which is then given the input's format.
    is_mean = name == "adaptive_avg_pool3d" and pooling.outputs == (1, 1, 1)
    follows = is_mean or not _ALWAYS_CONTIGUOUS.match(name) or (keeps_format and input.dim() > 3)
    in_results = in_input and follows
    # Where a copy must change the format, it is made of the pooled side, which is the smaller.
    return Layout(in_results if pooling.is_backward else in_input, in_results)


def dense_strides(shape: Sequence[Any], channels_last: bool, channels: int) -> tuple[Any, ...]:
    """The strides of a tensor without gaps. Its sizes may be symbolic."""
    dimensions = list(range(len(shape)))
    if channels_last:
        dimensions.append(dimensions.pop(channels))
    strides, step = list(shape), 1
    for dimension in reversed(dimensions):
        strides[dimension] = step
        step = step * torch.sym_max(shape[dimension], 1)
    return tuple(strides)


def same_addresses(shape: Sequence[int], strides: Sequence[int], others: Sequence[int]) -> bool:
    """Whether both sets of strides put each element in the same place."""
    triples = zip(shape, strides, others, strict=True)
    return 0 in shape or all(size == 1 or stride == other for size, stride, other in triples)
