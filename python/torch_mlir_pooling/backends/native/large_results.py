"""Memory for large results, which is used again once nothing else holds it.

malloc gives a large block back to the system as soon as it is freed. Faulting a new one in takes
several times as long as pooling into it.
"""

import math
import sys
from collections.abc import Sequence

import torch

from ...torch_internals import is_held_only_by_python
from ..calling.writes import ForkSafeLock

# glibc keeps smaller blocks by itself.
SMALLEST_BYTES = 32 * 2**20
MOST_KEPT_BYTES = 256 * 2**20

# The storages of the latest results, the oldest first.
_kept: list[torch.UntypedStorage] = []
_lock = ForkSafeLock()


def is_large(shape: Sequence[int], dtype: torch.dtype) -> bool:
    return SMALLEST_BYTES <= math.prod(shape) * dtype.itemsize <= MOST_KEPT_BYTES


def allocate_large(
    shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    """An ordinary tensor without gaps."""
    size = math.prod(shape) * dtype.itemsize
    with _lock:
        # Nothing else refers to the new storage, so it shows how many references a spare one has.
        _kept.append(_new_storage(0))
        *counts, unreferenced = map(sys.getrefcount, _kept)
        _kept.pop()
        spare = (n for n, count in enumerate(counts) if count == unreferenced)
        found = next((n for n in spare if _can_serve(_kept[n], size)), None)
        storage = _new_storage(size) if found is None else _kept.pop(found)
        _kept.append(storage)
        while sum(kept.nbytes() for kept in _kept) > MOST_KEPT_BYTES:
            del _kept[0]
    return torch.empty(0, dtype=dtype, device="cpu").set_(storage, 0, shape, strides)


def _new_storage(size: int) -> torch.UntypedStorage:
    return torch.empty(size, dtype=torch.uint8, device="cpu").untyped_storage()


def _can_serve(storage: torch.UntypedStorage, size: int) -> bool:
    """Its last owner may have resized it, lent it to NumPy or sent it to another process."""
    is_unchanged = storage.nbytes() == size and storage.resizable() and not storage.is_shared()
    return is_unchanged and is_held_only_by_python(storage)
