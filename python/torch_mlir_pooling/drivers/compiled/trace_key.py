"""What a call must have in common with the examples, though export records no guard for it."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...importers.pytorch.symbolic_sizes import memory_order


@dataclass(frozen=True)
class Sensitivity:
    """The facts about a call, besides autocast, that could change a program's results."""

    strides: bool
    offsets: bool
    unit_sizes: bool

    def trace_key(self, inputs: Sequence[Any]) -> Hashable:
        """A value that is equal for two calls if one trace of the model serves both."""
        tensors = [value for value in inputs if isinstance(value, torch.Tensor)]
        return (
            _autocast_dtypes(),
            self.strides and tuple(map(_layout_of, tensors)),
            self.offsets and tuple(tensor.storage_offset() for tensor in tensors),
            self.unit_sizes and tuple(size < 2 for tensor in tensors for size in tensor.shape),
        )


def _autocast_dtypes() -> tuple[torch.dtype | None, ...]:
    return tuple(
        torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None
        for device in ("cpu", "cuda")
    )


def _layout_of(tensor: torch.Tensor) -> Hashable:
    """The order of a dense tensor's dimensions in memory, or else its sizes and strides."""
    order = memory_order(tensor)
    return (tensor.shape, tensor.stride()) if order is None else tuple(order)
