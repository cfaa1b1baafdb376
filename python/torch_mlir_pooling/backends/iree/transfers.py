"""Moving arrays to a device and back. IREE's own helpers lend memory, which Vulkan refuses."""

import ctypes
import math
import sys
from collections.abc import Sequence
from typing import Any

import iree.runtime as vm
import numpy as np
from numpy.typing import NDArray

from ..calling.operands import ALIGNMENT

ON_DEVICE = vm.MemoryType.DEVICE_LOCAL, vm.BufferUsage.DEFAULT
_ON_HOST = vm.MemoryType.HOST_LOCAL | vm.MemoryType.DEVICE_VISIBLE
_STAGING = vm.BufferUsage.TRANSFER | vm.BufferUsage.MAPPING_SCOPED
_SHARED = int(vm.MemoryType.DEVICE_LOCAL | vm.MemoryType.HOST_VISIBLE)
_MAPPABLE = int(vm.BufferUsage.DEFAULT | vm.BufferUsage.MAPPING)
_BYTE = np.dtype(np.uint8)


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    store = np.empty(size + ALIGNMENT, np.uint8)
    return store[-store.ctypes.data % ALIGNMENT :][:size]


def lendable(array: NDArray[Any], may_lie_anywhere: bool) -> NDArray[Any]:
    """The array, or a copy if IREE cannot work on it where it is."""
    # IREE only reads an operand, but its bindings borrow nothing that is read-only.
    if array.flags.behaved and (
        may_lie_anywhere or not array.size or _address_of(array) % ALIGNMENT == 0
    ):
        return array
    copy = aligned_bytes(array.nbytes).view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def share(device: Any, array: NDArray[Any], element: Any) -> Any:
    """A view of a `lendable` array, which the caller must keep alive."""
    if array.size:
        buffer = device.allocator.import_host_allocation(array, _SHARED, _MAPPABLE)
        return vm.HalBufferView(buffer, array.shape, element)
    return device.allocator.allocate_buffer_copy(*ON_DEVICE, device, array, element)


def upload(device: Any, array: NDArray[Any], element: Any) -> Any:
    """A view of a copy in the device's own memory."""
    # A GPU reads whole words, and has no empty buffer.
    size = array.nbytes + -array.nbytes % 4 or 4
    buffer = device.allocator.allocate_buffer(*ON_DEVICE, size)
    staging = device.allocator.allocate_buffer(_ON_HOST, _STAGING, size)
    mapped(staging, array.nbytes)[:] = array.reshape(-1).view(np.uint8)
    _copy(device, staging, buffer)
    return vm.HalBufferView(buffer, array.shape, element)


def download(device: Any, buffer: Any, size: int) -> NDArray[np.uint8]:
    """A copy of the first `size` bytes."""
    staging = device.allocator.allocate_buffer(_ON_HOST, _STAGING, buffer.byte_length())
    _copy(device, buffer, staging)
    return mapped(staging, size).copy()


def mapped(buffer: Any, size: int) -> NDArray[np.uint8]:
    """The first `size` bytes of a buffer that the host can reach, in place."""
    data: NDArray[np.uint8] = buffer.map().asarray([size], _BYTE)
    return data


def wait_for_pytorch(tensor: Any) -> None:
    """IREE has a stream of its own. It waits for that in turn, so any stream may read a result."""
    sys.modules["torch"].cuda.current_stream(tensor.device).synchronize()


def borrow_tensor(device: Any, tensor: Any, element: Any) -> Any:
    """A view of a contiguous, aligned CUDA tensor, in place."""
    return vm.HalBufferView(_buffer_of(device, tensor), tuple(tensor.shape), element)


def copy_to_tensor(
    device: Any, buffer: Any, shape: Sequence[int], dtype: np.dtype[Any], like: Any
) -> Any:
    """A copy within the GPU, since IREE cannot export a buffer from its own pool."""
    torch = sys.modules["torch"]
    data = like.new_empty(buffer.byte_length(), dtype=torch.uint8)
    # PyTorch hands memory out again while its stream is still working on it.
    wait_for_pytorch(data)
    _copy(device, buffer, _buffer_of(device, data))
    return data[: math.prod(shape) * dtype.itemsize].view(getattr(torch, dtype.name)).view(shape)


def _buffer_of(device: Any, tensor: Any) -> Any:
    torch = sys.modules["torch"]
    capsule = torch.utils.dlpack.to_dlpack(tensor.view(-1).view(torch.uint8))
    return device.from_dlpack_capsule(capsule).get_buffer()


def _address_of(array: NDArray[Any]) -> int:
    """NumPy's own `ctypes.data` takes several times as long."""
    return ctypes.addressof(ctypes.c_char.from_buffer(array.data))


def _copy(device: Any, source: Any, target: Any) -> None:
    done = device.create_semaphore(0)
    device.queue_copy(source, target, [], [(done, 1)])
    done.wait(1)
