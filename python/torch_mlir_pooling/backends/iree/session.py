"""A compiled module on an open device."""

from __future__ import annotations

import functools
import io
import sys
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

import iree.runtime as vm
import numpy as np
from numpy.typing import NDArray

from ...errors import ExecutionError
from ..calling.operands import Operand, is_tensor
from . import transfers
from .opening import OpenDevice, open_device, status_text

Code: TypeAlias = NDArray[np.uint8]

_HAL_TYPES = {
    "i1": "BOOL_8",
    "i8": "INT_8",
    "i16": "INT_16",
    "i32": "INT_32",
    "i64": "INT_64",
    "f16": "FLOAT_16",
    "bf16": "BFLOAT_16",
    "f32": "FLOAT_32",
    "f64": "FLOAT_64",
    "complex<f32>": "COMPLEX_64",
    "complex<f64>": "COMPLEX_128",
}
# What IREE records of a function that works in a buffer which the module keeps.
WORKING_BYTES = "iree.abi.transients.size.constant"
_CONSTANT = int(vm.BufferUsage.SHARING_IMMUTABLE)
# Copying a result of up to so many bytes is quicker than lending it.
_QUICKER_COPIED = 64 * 1024
_MOST_SECONDS_TO_FREE = 10


class Entry(NamedTuple):
    """A function, each operand's MLIR element type, and the operands that need no alignment."""

    name: str
    elements: Sequence[str | None]
    unaligned: Sequence[int]


class Staged(NamedTuple):
    """Operands on a device. IREE may be borrowing the `arrays`, and does not keep them alive."""

    values: Any
    arrays: list[NDArray[Any]]


class Session:
    """A call has three steps, so that a benchmark can time one alone.

    `code` is a module's bytes, or another session whose module this one shares.
    """

    _code: weakref.ref[Any] | None = None
    _last_sizes: object = None

    def __init__(self, code: Code | Session, entry: Entry, device: OpenDevice) -> None:
        self.device, self._entry = device, entry
        self._elements = [n and getattr(vm.HalElementType, _HAL_TYPES[n]) for n in entry.elements]
        self._instance: Any
        self._module: Any
        if isinstance(code, Session):
            self._instance, self._module = code._instance, code._module
        else:
            self._instance, data = vm.VmInstance(), code.view()
            self._module = vm.VmModule.wrap_buffer(self._instance, data)
        self._context = self._new_context()
        self._function = self._module.lookup_function(entry.name)
        # A VM context serves one call at a time.
        self._lock = threading.Lock()
        if device.has_workers and not isinstance(code, Session):
            self._code = weakref.ref(data)

    def _new_context(self) -> Any:
        hal = vm.create_hal_module(self._instance, self.device.handle)
        return vm.VmContext(self._instance, [hal, self._module])

    def __del__(self) -> None:
        """A worker may be the last to hold the module's bytes, and needs the GIL to free them.

        Closing the device would wait for that worker with the GIL held, so this waits first.
        """
        if (
            (code := self._code) is None
            or sys.is_finalizing()
            or (device := self.device).is_inherited
        ):
            return
        if twin := vars(self).get("without_workers"):
            vars(twin).clear()
        vars(self).clear()
        deadline = time.monotonic() + _MOST_SECONDS_TO_FREE
        while code() is not None and time.monotonic() < deadline:
            time.sleep(1e-5)
        del device

    @functools.cached_property
    def without_workers(self) -> Session:
        return Session(self, self._entry, open_device("cpu", 1))

    def call(self, operands: Sequence[Operand]) -> list[Operand]:
        if not self.device.shares_memory:
            like = next(filter(is_tensor, operands), None)
            if like is not None:
                transfers.wait_for_pytorch(like)
            with self.device.access():
                return self.fetch(self.invoke(self.stage(operands)), like)
        if not self.device.has_workers and (sizes := sizes_of(operands)) != self._last_sizes:
            # Its cache serves only blocks of the very same size, and would fill up with others.
            self.device.handle.allocator.trim()
            self._last_sizes = sizes
        staged = self.stage(operands)
        return _apart_from(staged.arrays, self.fetch(self.invoke(staged)))

    def stage(self, operands: Sequence[Operand]) -> Staged:
        """Put the operands on the device."""
        values, arrays, handle = vm.VmVariantList(len(operands)), [], self.device.handle
        for n, (operand, element) in enumerate(zip(operands, self._elements, strict=True)):
            if element is None:
                (values.push_float if isinstance(operand, float) else values.push_int)(operand)
            elif self.device.shares_memory:
                arrays.append(transfers.lendable(np.asarray(operand), n in self._entry.unaligned))
                values.push_ref(transfers.share(handle, arrays[-1], element))
            elif is_tensor(operand):
                values.push_ref(transfers.borrow_tensor(handle, operand, element))
            else:
                values.push_ref(transfers.upload(handle, np.asarray(operand), element))
        return Staged(values, arrays)

    def invoke(self, staged: Staged) -> Any:
        """Run on staged operands, leaving the results on the device."""
        results = vm.VmVariantList(1)
        with self._lock:
            try:
                self._context = self._context or self._new_context()
                self._context.invoke(self._function, staged.values, results)
            except (RuntimeError, ValueError, IndexError) as error:
                # What the call had begun may still be writing to the context's working memory.
                if WORKING_BYTES in self._function.reflection:
                    self._context = None
                raise ExecutionError(status_text(error)) from None
        return results

    def fetch(self, results: Any, like: Any = None) -> list[Operand]:
        """The results as arrays, or as tensors on the GPU of the tensor `like`."""
        values = []
        for position in range(len(results)):
            value = results.get_variant(position)
            is_view = type(value) is vm.VmRef
            values.append(self._taken(value.deref(vm.HalBufferView), like) if is_view else value)
        return values

    def _taken(self, view: Any, like: Any) -> Any:
        dtype, shape, size = _storage_dtype(view.element_type), view.shape, view.byte_length
        if not size:
            return np.empty(shape, dtype)
        buffer = view.get_buffer()
        if like is not None:
            return transfers.copy_to_tensor(self.device.handle, buffer, shape, dtype, like)
        if not self.device.shares_memory:
            return transfers.download(self.device.handle, buffer, size).view(dtype).reshape(shape)
        data = buffer.map().asarray(shape, dtype)
        if size <= _QUICKER_COPIED or buffer.allowed_usage() & _CONSTANT:
            return data.copy()
        return np.asarray(_Loan(data, self.device))


def read_code(file: io.BufferedIOBase, size: int) -> Code:
    """So many bytes, or fewer at the file's end, at an address where IREE can use them in place."""
    code = transfers.aligned_bytes(size)
    return code[: file.readinto(code.data)]


def sizes_of(operands: Sequence[Operand]) -> tuple[Any, ...]:
    return tuple([getattr(operand, "shape", None) for operand in operands])


@functools.cache
def _storage_dtype(element_type: int) -> np.dtype[Any]:
    element = vm.HalElementType(element_type)
    kind = "c" if element.name.startswith("COMPLEX") else "i"
    return np.dtype(f"{kind}{vm.HalElementType.dense_byte_count(element)}")


def _apart_from(operands: Sequence[Operand], results: list[Operand]) -> list[Operand]:
    """IREE returns a buffer as it is where the model returns an input, or one value twice."""
    taken = list(operands)
    for position, result in enumerate(results):
        if isinstance(result, np.ndarray) and result.base is not None:
            if any(np.may_share_memory(result, other) for other in taken):
                results[position] = result.copy()
            taken.append(result)
    return results


class _Loan:
    """An array in a device's memory. IREE crashes if that is freed after the device has closed."""

    def __init__(self, array: NDArray[Any], device: OpenDevice) -> None:
        self.__array_interface__ = array.__array_interface__
        self._array, self._device = array, device

    def __del__(self) -> None:
        del self._array
