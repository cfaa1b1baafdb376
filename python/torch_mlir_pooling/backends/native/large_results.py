"""Memory for large results, which is used again once the tensor that held it is gone.

malloc gives a large block back to the system as soon as it is freed. Faulting a new one in takes
several times as long as pooling into it.
"""

import math
import mmap
import weakref
from collections.abc import Sequence

import numpy as np
import torch

# glibc keeps smaller blocks by itself.
SMALLEST_BYTES = 32 * 2**20
MOST_KEPT_BYTES = 256 * 2**20

# Filling a block with pages at once is faster than a fault for each.
_FLAGS = mmap.MAP_PRIVATE | mmap.MAP_POPULATE
# By size, the oldest first. There is no lock, since the collector may add one at any moment.
_spare: dict[int, mmap.mmap] = {}


def is_large(shape: Sequence[int], dtype: torch.dtype) -> bool:
    return SMALLEST_BYTES <= math.prod(shape) * dtype.itemsize <= MOST_KEPT_BYTES


def allocate_large(
    shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    """A tensor without gaps. Unlike one of PyTorch's own, its storage cannot be resized."""
    size = math.prod(shape) * dtype.itemsize
    block = _spare.pop(size, None) or mmap.mmap(-1, size, flags=_FLAGS)
    # The storage owns this array, and so it lives as long as any view of the tensor does.
    loan = np.frombuffer(block, np.uint8)
    weakref.finalize(loan, _keep, block)
    storage = torch.from_numpy(loan).untyped_storage()
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def _keep(block: mmap.mmap) -> None:
    _spare[len(block)] = block
    sizes = list(_spare)
    while sum(sizes) > MOST_KEPT_BYTES:
        _spare.pop(sizes.pop(0), None)
