"""Running a compiled module, with IREE's runtime and NumPy alone."""

from __future__ import annotations

import ctypes
import os
import re
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import ExecutionError, InputError
from ...extras import private, require
from ..calling.operands import Operand
from .platforms import Platform

require("iree.runtime", "running a model on IREE")

import iree.runtime as vm

ENTRY = "main"
# A model with state has this function too, which takes the state and returns the next one.
STATELESS_ENTRY = "step"

_DRIVERS = {"cpu": "local-task", "cuda": "cuda"}
# IREE's code assumes that a buffer starts at a multiple of this.
_ALIGNMENT = 64
_HAL_ELEMENTS = {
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
_devices: dict[str, Any] = {}


def open_device(device: str) -> Any:
    """This process's one device of the kind."""
    if device not in _devices:
        # The public way to a driver has a cache, which would hand a forked child its parent's.
        create_driver = private("iree.runtime._binding", "create_hal_driver")
        try:
            opened = create_driver(_DRIVERS[device]).create_default_device()
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f'device is "{device}", but IREE finds no such device: it needs an NVIDIA GPU and '
                f'its driver. Use device="cpu" on this machine. ({_status_text(error)})'
            ) from None
        _devices.setdefault(device, opened)
    return _devices[device]


def _abandon_devices() -> None:
    """A device's threads do not survive a fork, so the child would hang on using or freeing it."""
    for device in _devices.values():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(device))
        private("iree.runtime._binding", "disable_leak_checker")()
    _devices.clear()


os.register_at_fork(after_in_child=_abandon_devices)


def _status_text(error: Exception) -> str:
    """An IREE status without its source position and stack."""
    parts = re.search(r"[A-Z_]{6,}; (.*?)(?:; ?\n|\n|$)", str(error))
    return parts[1] if parts else str(error)


class Program:
    """A compiled module, as a function of operands. It keeps nothing from call to call.

    `elements` has the MLIR element type of each operand, or None for a scalar.
    """

    def __init__(
        self, flatbuffer: bytes, platform: Platform, entry: str, elements: Sequence[str | None]
    ) -> None:
        self.flatbuffer = flatbuffer
        self.platform = platform
        self.entry = entry
        self.elements = tuple(elements)
        self._session: Session | None = None

    def __call__(self, operands: Sequence[Operand]) -> list[Operand]:
        session = self.session()
        staged = session.stage(operands)
        results = session.fetch(session.invoke(staged))
        # IREE returns a buffer as it is where the model returns an input, or one value twice.
        taken = list(staged.arrays)
        for position, result in enumerate(results):
            if isinstance(result, np.ndarray):
                if any(np.may_share_memory(result, other) for other in taken):
                    results[position] = result.copy()
                taken.append(result)
        return results

    def session(self) -> Session:
        """The program on its device. It is loaded on first use, and again after a fork."""
        if self._session is None or self._session.device is not open_device(self.platform.device):
            self.platform.check_host()
            self._session = Session(self)
        return self._session

    def __deepcopy__(self, memo: object) -> Program:
        return self

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_session": None}


class Staged(NamedTuple):
    """Operands on a device. IREE may be borrowing the `arrays`, and does not keep them alive."""

    values: Any
    arrays: list[NDArray[Any]]


class Session:
    """A program on a device. A call has three steps, so that a benchmark can time one alone."""

    def __init__(self, program: Program) -> None:
        self.device = open_device(program.platform.device)
        self._shares_memory = program.platform.device == "cpu"
        self._elements = [
            name and getattr(vm.HalElementType, _HAL_ELEMENTS[name]) for name in program.elements
        ]
        instance = vm.VmInstance()
        try:
            module = vm.VmModule.copy_buffer(instance, program.flatbuffer)
            hal = vm.create_hal_module(instance, self.device)
            self._context = vm.VmContext(instance, [hal, module])
        except (RuntimeError, ValueError) as error:
            raise InputError(
                f"IREE's runtime cannot load the model, which is for {program.platform}: "
                f"{_status_text(error)}"
            ) from None
        self._function = module.lookup_function(program.entry)
        # A VM context serves one call at a time.
        self._lock = threading.Lock()

    def stage(self, operands: Sequence[Operand]) -> Staged:
        """Put the operands on the device."""
        values, arrays = vm.VmVariantList(len(operands)), []
        for operand, element in zip(operands, self._elements, strict=True):
            if element is None:
                (values.push_float if isinstance(operand, float) else values.push_int)(operand)
            else:
                arrays.append(np.asarray(operand))
                values.push_ref(self._to_device(arrays[-1], element))
        return Staged(values, arrays)

    def invoke(self, staged: Staged) -> Any:
        """Run on staged operands, leaving the results on the device."""
        results = vm.VmVariantList(1)
        try:
            with self._lock:
                self._context.invoke(self._function, staged.values, results)
        except (RuntimeError, ValueError, IndexError) as error:
            raise ExecutionError(_status_text(error)) from None
        return results

    def fetch(self, results: Any) -> list[Operand]:
        values = [results.get_variant(position) for position in range(len(results))]
        return [
            self._to_host(value.deref(vm.HalBufferView)) if isinstance(value, vm.VmRef) else value
            for value in values
        ]

    def _to_device(self, array: NDArray[Any], element: Any) -> Any:
        allocator, usage = self.device.allocator, vm.BufferUsage.DEFAULT
        # IREE only reads an operand, but its bindings borrow nothing that is read-only.
        can_borrow = array.size and array.flags.writeable and array.ctypes.data % _ALIGNMENT == 0
        if self._shares_memory and can_borrow:
            memory = vm.MemoryType.DEVICE_LOCAL | vm.MemoryType.HOST_VISIBLE
            buffer = allocator.import_host_allocation(array, memory, usage | vm.BufferUsage.MAPPING)
            return vm.HalBufferView(buffer, array.shape, element)
        return allocator.allocate_buffer_copy(
            vm.MemoryType.DEVICE_LOCAL, usage, self.device, array, element
        )

    def _to_host(self, view: Any) -> NDArray[Any]:
        element = vm.HalElementType(view.element_type)
        kind = "c" if element.name.startswith("COMPLEX") else "i"
        dtype = np.dtype(f"{kind}{vm.HalElementType.dense_byte_count(element)}")
        if 0 in view.shape:
            return np.empty(view.shape, dtype)
        buffer = view.get_buffer()
        as_bytes = vm.HalBufferView(buffer, [view.byte_length], vm.HalElementType.UINT_8)
        data: NDArray[Any] = vm.DeviceArray(self.device, as_bytes).to_host()
        if buffer.allowed_usage() & vm.BufferUsage.SHARING_IMMUTABLE:
            data = data.copy()  # The result is one of the module's constants.
        return data.view(dtype).reshape(view.shape)
