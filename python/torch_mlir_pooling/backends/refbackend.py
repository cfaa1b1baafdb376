"""The whole graph as plain loops, through torch-mlir's `refback-*` passes and `ExecutionEngine`."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir
from torch_mlir.dialects import arith, func, scf

from ..errors import ExecutionError
from ..passes.mlir.resources import is_resource, resource_bytes
from ..passes.mlir.stock_passes import run_passes
from ..passes.mlir.torch_values import name_of, producer
from ..passes.mlir.traversal import find_ops
from . import runtime
from .arrays import entry_function, storage_dtype
from .calling.operands import Executable, Operand

_BEFORE_BUFFERIZATION = ",".join(
    [
        "inline",
        "func.func(refback-generalize-tensor-pad,refback-generalize-tensor-concat)",
        "func.func(linalg-generalize-named-ops,linalg-fuse-elementwise-ops)",
        "func.func(tm-tensor-bufferize)",
    ]
)
_TO_LOOPS = ",".join(
    [
        "one-shot-bufferize{bufferize-function-boundaries allow-return-allocs-from-loops"
        " function-boundary-type-conversion=identity-layout-map}",
        "refback-mlprogram-bufferize",
        "buffer-deallocation-pipeline,convert-bufferization-to-memref",
        "func.func(tm-tensor-to-loops,refback-munge-memref-copy,convert-linalg-to-loops)",
    ]
)
_TO_LLVM = ",".join(
    [
        "func.func(refback-expand-ops-for-llvm,arith-expand{include-bf16})",
        "expand-strided-metadata,lower-affine,func.func(arith-expand),convert-scf-to-cf",
        "convert-math-to-llvm,convert-math-to-libm,convert-complex-to-standard",
        "finalize-memref-to-llvm{use-generic-functions},convert-to-llvm,reconcile-unrealized-casts",
    ]
)
_SCALARS = {"i1": ctypes.c_bool, "i64": ctypes.c_int64, "f64": ctypes.c_double}


def compile_module(module: ir.Module) -> Executable:
    """Compile a linalg-on-tensors module, which is consumed."""
    with module.context, ir.Location.unknown():
        entry = entry_function(module)
        name, signature = entry.name.value, entry.type
        entry.attributes["llvm.emit_c_interface"] = ir.UnitAttr.get()
        read_only = ir.DictAttr.get({"bufferization.writable": ir.BoolAttr.get(False)})
        entry.arg_attrs = [
            read_only if isinstance(kind, ir.ShapedType) else ir.DictAttr.get()
            for kind in signature.inputs
        ]
        run_passes(module, _BEFORE_BUFFERIZATION, "the refbackend's preparation")
        _declare_buffers_unshared(module)
        run_passes(module, _TO_LOOPS, "the refbackend's bufferization")
        messages, weights = _make_checks_recoverable(module), _extract_weights(module)
        run_passes(module, _TO_LLVM, "the refbackend's lowering to LLVM")
    return _Program(module, name, signature, messages, weights)


def _declare_buffers_unshared(module: ir.Module) -> None:
    """A scatter, scan or sort has a new buffer by now, which bufferization must be told."""
    for op in find_ops(module.operation, lambda op: op.name == "bufferization.to_tensor"):
        op.attributes["restrict"] = ir.UnitAttr.get()
    # It takes a tensor to be read where its buffer is taken, and would use the memory again after.
    for op in find_ops(module.operation, lambda op: op.name.startswith("tm_tensor.")):
        for position, operand in enumerate(op.operands):
            if name_of(source := producer(operand)) == "bufferization.to_buffer" and source:
                op.operands[position] = source.clone(ip=ir.InsertionPoint(op)).result


def _make_checks_recoverable(module: ir.Module) -> list[str]:
    """A failed `cf.assert` aborts, so call the runtime instead. Code n stands for message n - 1."""
    code_type = ir.IntegerType.get_signless(32)
    with ir.InsertionPoint(module.body):
        fail = func.FuncOp("pooling_fail", ([code_type], []), visibility="private")
    messages = []
    for check in find_ops(module.operation, lambda op: op.name == "cf.assert"):
        messages.append(check.attributes["msg"].value)
        with ir.InsertionPoint(check):
            choice = scf.IfOp(check.operands[0], has_else=True)
        with ir.InsertionPoint(choice.then_block):
            scf.YieldOp([])
        with ir.InsertionPoint(choice.else_block):
            func.CallOp(fail, [arith.constant(code_type, len(messages))])
            scf.YieldOp([])
        check.erase()
    return messages


def _extract_weights(module: ir.Module) -> dict[str, NDArray[Any]]:
    """Make the resource globals external. LLVM would emit them one element at a time."""
    weights = {}
    for op in find_ops(module.operation, lambda op: op.name == "memref.global"):
        if "initial_value" in op.attributes and is_resource(op.attributes["initial_value"]):
            data = resource_bytes(op.attributes["initial_value"])
            weights[op.attributes["sym_name"].value] = np.frombuffer(data, np.uint8).copy()
            for name in ("initial_value", "sym_visibility", "alignment"):
                if name in op.attributes:
                    del op.attributes[name]
    return weights


def _c_type(kind: ir.Type) -> Any:
    """A scalar, or a memref descriptor: two pointers, an offset, the sizes and the strides."""
    if isinstance(kind, ir.ShapedType):
        return ctypes.c_int64 * (3 + 2 * kind.rank)
    return _SCALARS[str(kind)]


class _Program:
    def __init__(
        self,
        module: ir.Module,
        name: str,
        signature: ir.FunctionType,
        messages: Sequence[str],
        weights: dict[str, NDArray[Any]],
    ) -> None:
        self._runtime = runtime.library()
        self._weights = weights
        addresses = {symbol: array.ctypes.data for symbol, array in weights.items()}
        self._engine, self._function = runtime.jit(module, f"_mlir_ciface_{name}", addresses)
        self._messages = messages
        self._input_types = [_c_type(kind) for kind in signature.inputs]
        self._result_dtypes = [
            storage_dtype(kind.element_type) if isinstance(kind, ir.ShapedType) else None
            for kind in signature.results
        ]
        fields = [(f"result{n}", _c_type(kind)) for n, kind in enumerate(signature.results)]
        self._results_type = type("Results", (ctypes.Structure,), {"_fields_": fields})

    def __call__(self, operands: Sequence[Operand]) -> list[Operand]:
        results = self._results_type()
        values = list(map(_to_c, operands, self._input_types))
        # Descriptors go by pointer, and so do the results unless they are a single scalar.
        passed = [ctypes.pointer(v) if isinstance(v, ctypes.Array) else v for v in values]
        if self._result_dtypes == [None]:
            passed.append(results)
        elif self._result_dtypes:
            passed.insert(0, ctypes.pointer(results))
        packed = (ctypes.c_void_p * len(passed))(*map(ctypes.addressof, passed))
        try:
            code = self._runtime.pooling_call_guarded(self._function, packed)
            if code == runtime.OUT_OF_MEMORY:
                raise MemoryError("the refbackend cannot allocate a tensor")
            if code:
                raise ExecutionError(self._messages[code - 1])
            return [
                _from_c(getattr(results, f"result{n}"), dtype)
                for n, dtype in enumerate(self._result_dtypes)
            ]
        finally:
            self._runtime.pooling_release()


def _to_c(operand: Operand, c_type: Any) -> Any:
    if not isinstance(operand, np.ndarray):
        return c_type(operand)
    strides = [math.prod(operand.shape[n + 1 :]) for n in range(operand.ndim)]
    address = operand.ctypes.data
    return c_type(address, address, 0, *operand.shape, *strides)


def _from_c(result: Any, dtype: np.dtype[Any] | None) -> Operand:
    if dtype is None:
        return result  # type: ignore[no-any-return]
    _, address, offset, *extents = result
    sizes, strides = extents[: len(extents) // 2], extents[len(extents) // 2 :]
    if 0 in sizes:
        return np.empty(sizes, dtype)
    # A slice comes back as a view of a larger buffer, which is freed when the call ends.
    span = 1 + sum((size - 1) * stride for size, stride in zip(sizes, strides, strict=True))
    start = address + offset * dtype.itemsize
    memory = (ctypes.c_char * (span * dtype.itemsize)).from_address(start)
    steps = [stride * dtype.itemsize for stride in strides]
    return np.ndarray(sizes, dtype, memoryview(memory), strides=steps).copy()
