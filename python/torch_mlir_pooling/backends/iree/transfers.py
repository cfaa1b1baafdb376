"""Moving arrays to a device and back. IREE's own helpers lend memory, which Vulkan refuses."""

from typing import Any

import iree.runtime as vm
import numpy as np
from numpy.typing import NDArray

# IREE's code assumes that a buffer starts at a multiple of this.
_ALIGNMENT = 64
_ON_HOST = vm.MemoryType.HOST_LOCAL | vm.MemoryType.DEVICE_VISIBLE
_STAGING = vm.BufferUsage.TRANSFER | vm.BufferUsage.MAPPING_SCOPED


def share(device: Any, array: NDArray[Any], element: Any) -> Any:
    """A view for a device that works in the host's memory. It borrows the array where it can."""
    allocator, usage = device.allocator, vm.BufferUsage.DEFAULT
    # IREE only reads an operand, but its bindings borrow nothing that is read-only.
    if array.size and array.flags.writeable and array.ctypes.data % _ALIGNMENT == 0:
        memory = vm.MemoryType.DEVICE_LOCAL | vm.MemoryType.HOST_VISIBLE
        buffer = allocator.import_host_allocation(array, memory, usage | vm.BufferUsage.MAPPING)
        return vm.HalBufferView(buffer, array.shape, element)
    return allocator.allocate_buffer_copy(vm.MemoryType.DEVICE_LOCAL, usage, device, array, element)


def upload(device: Any, array: NDArray[Any], element: Any) -> Any:
    """A view of a copy in the device's own memory."""
    # A GPU reads whole words, and has no empty buffer.
    size = array.nbytes + -array.nbytes % 4 or 4
    buffer = device.allocator.allocate_buffer(
        vm.MemoryType.DEVICE_LOCAL, vm.BufferUsage.DEFAULT, size
    )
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
    data: NDArray[np.uint8] = buffer.map().asarray([size], np.dtype(np.uint8))
    return data


def _copy(device: Any, source: Any, target: Any) -> None:
    done = device.create_semaphore(0)
    device.queue_copy(source, target, [], [(done, 1)])
    done.wait(1)
