"""The whole graph on stock IREE."""

import re
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch_mlir import ir

from ..emitters.linalg.tensors import Tensor
from ..errors import CompilationError, ExecutionError, InputError
from ..interface.operands import Executable, Operand
from ..toolchain.extras import require
from ..toolchain.traversal import find_ops
from .arrays import entry_function, storage_dtype

require("iree.compiler", 'the "iree" backend')
require("iree.runtime", 'the "iree" backend')

import iree.compiler
import iree.runtime

_COMMON_FLAGS = (
    "--iree-opt-level=O3",
    "--iree-opt-strip-assertions=false",
    "--iree-input-demote-f64-to-f32=false",
)
FLAGS = {
    "cpu": (
        *_COMMON_FLAGS,
        "--iree-hal-target-device=local",
        "--iree-hal-local-target-device-backends=llvm-cpu",
        "--iree-llvmcpu-target-cpu=host",
    ),
    # IREE refuses sm_90; the driver translates sm_80's PTX for later GPUs.
    "cuda": (*_COMMON_FLAGS, "--iree-hal-target-device=cuda", "--iree-cuda-target=sm_80"),
}
_DRIVERS = {"cpu": "local-task", "cuda": "cuda"}
# The name of a convolution spells the layouts of its input and its weights.
_CONVOLUTION = re.compile(r"linalg\.(?:depthwise_)?conv_\dd_([a-z]+)_([a-z]+)(?:_q)?")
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


def open_device(device: str) -> Any:
    try:
        return iree.runtime.get_device(_DRIVERS[device])
    except (RuntimeError, ValueError) as error:
        raise InputError(
            f'device is "{device}", but IREE finds no such device: it needs an NVIDIA GPU and its '
            f'driver. Use device="cpu" on this machine. ({_status_text(error)})'
        ) from None


def compile_module(module: ir.Module, device: str = "cpu") -> Executable:
    """Compile a linalg-on-tensors module, and load it on `device`."""
    entry = entry_function(module)
    return _Program(
        open_device(device), to_flatbuffer(module, device), entry.name.value, entry.type
    )


def to_flatbuffer(module: ir.Module, device: str) -> bytes:
    """Compile without loading, which needs no device."""
    _crop_convolution_inputs(module)
    # IREE's MLIR is another build, and cannot parse every custom form that this one prints.
    text = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True, binary=True)
    try:
        return bytes(iree.compiler.compile_str(text, extra_args=list(FLAGS[device])))
    except iree.compiler.CompilerToolError as error:
        lines = str(error).splitlines()
        outcome = "crashed" if re.search(r"Error code: -\d|Stack dump", str(error)) else "failed"
        complaints = [line[:600] for line in lines if "error:" in line] or lines[:12]
        raise CompilationError(
            f"IREE's compiler {outcome}:\n" + "\n".join(complaints[:12])
        ) from None


def _crop_convolution_inputs(module: ir.Module) -> None:
    """IREE rejects a strided window with one output if input is left over, so cut that off."""
    for op in find_ops(module.operation, lambda op: bool(_CONVOLUTION.fullmatch(op.name))):
        source, weights = op.operands[0].type, op.operands[1].type
        if not (source.has_static_shape and weights.has_static_shape):
            continue
        layout, weight_layout = _CONVOLUTION.findall(op.name)[0]
        spatial = [letter for letter in layout if letter in "dhw"]
        read = list(source.shape)
        for letter, stride, dilation in zip(
            spatial, op.attributes["strides"], op.attributes["dilations"], strict=True
        ):
            span = (weights.shape[weight_layout.index(letter)] - 1) * dilation + 1
            if read[layout.index(letter)] < span + stride:
                read[layout.index(letter)] = span
        whole = Tensor(op.operands[0], tuple(source.shape), tuple(range(source.rank)))
        with module.context, op.location, ir.InsertionPoint(op):
            op.operands[0] = whole.sliced((0,) * source.rank, tuple(read)).value


def _status_text(error: Exception) -> str:
    """An IREE status without its source position and stack."""
    parts = re.search(r"[A-Z_]{6,}; (.*?)(?:; ?\n|\n|$)", str(error))
    return parts[1] if parts else str(error)


class _Program:
    def __init__(
        self, device: Any, flatbuffer: bytes, name: str, signature: ir.FunctionType
    ) -> None:
        vm = iree.runtime
        instance = vm.VmInstance()
        module = vm.VmModule.copy_buffer(instance, flatbuffer)
        self._device = device
        self._context = vm.VmContext(instance, [vm.create_hal_module(instance, device), module])
        self._function = module.lookup_function(name)
        # A VM context holds state, and serves one call at a time.
        self._lock = threading.Lock()
        self._input_elements = [
            getattr(vm.HalElementType, _HAL_ELEMENTS[str(kind.element_type)])
            if isinstance(kind, ir.ShapedType)
            else None
            for kind in signature.inputs
        ]
        self._result_dtypes = [
            storage_dtype(kind.element_type) if isinstance(kind, ir.ShapedType) else None
            for kind in signature.results
        ]

    def __call__(self, operands: Sequence[Operand]) -> list[Operand]:
        return self.fetch(self.invoke(self.stage(operands)))

    def stage(self, operands: Sequence[Operand]) -> Any:
        """Copy the operands to the device."""
        vm = iree.runtime
        staged = vm.VmVariantList(len(operands))
        for operand, element in zip(operands, self._input_elements, strict=True):
            if element is None:
                (staged.push_float if isinstance(operand, float) else staged.push_int)(operand)
                continue
            view = self._device.allocator.allocate_buffer_copy(
                vm.MemoryType.DEVICE_LOCAL, vm.BufferUsage.DEFAULT, self._device, operand, element
            )
            staged.push_ref(view)
        return staged

    def invoke(self, staged: Any) -> Any:
        """Run on staged operands, leaving the results on the device."""
        results = iree.runtime.VmVariantList(len(self._result_dtypes))
        try:
            with self._lock:
                self._context.invoke(self._function, staged, results)
        except (RuntimeError, ValueError, IndexError) as error:
            raise ExecutionError(_status_text(error)) from None
        return results

    def fetch(self, results: Any) -> list[Operand]:
        return [
            results.get_variant(position)
            if dtype is None
            else self._to_host(results.get_as_object(position, iree.runtime.HalBufferView), dtype)
            for position, dtype in enumerate(self._result_dtypes)
        ]

    def _to_host(self, view: Any, dtype: np.dtype[Any]) -> Operand:
        vm = iree.runtime
        if 0 in view.shape:
            return np.empty(view.shape, dtype)
        as_bytes = vm.HalBufferView(view.get_buffer(), [view.byte_length], vm.HalElementType.UINT_8)
        data = vm.DeviceArray(self._device, as_bytes, implicit_host_transfer=True).to_host()
        return np.array(data).view(dtype).reshape(view.shape)
