"""The C runtime, declared in include/torch_mlir_pooling/runtime.h."""

import ctypes
import functools
import importlib.resources
import struct
import sys
from collections.abc import Callable, Mapping

from torch_mlir import ir
from torch_mlir.execution_engine import ExecutionEngine

from ..errors import CompilationError

OUT_OF_MEMORY = -1
_FOR_COMPILED_CODE = (
    "pooling_fail",
    "_mlir_memref_to_llvm_alloc",
    "_mlir_memref_to_llvm_free",
    "__extendhfsf2",
    "__truncsfhf2",
    "__truncdfhf2",
    "__truncsfbf2",
    "__truncdfbf2",
)


class Launch(ctypes.Structure):
    """A `PoolingLaunch`. Its `owner` keeps the code of its task alive."""

    _fields_ = (
        ("task", ctypes.c_void_p),
        ("sizes", ctypes.POINTER(ctypes.c_int64)),
        ("useful_shares", ctypes.c_int64),
        ("scratch_bytes", ctypes.c_int64),
        ("buffers", ctypes.c_int64),
        ("written_bytes", ctypes.POINTER(ctypes.c_int64)),
    )


def call_packer(buffers: int) -> Callable[..., bytes]:
    """Makes a `PoolingCall`. Packing one is faster than having ctypes convert its fields."""
    return struct.Struct("Pq" + "P" * buffers).pack


@functools.cache
def library() -> ctypes.CDLL:
    """The runtime. ctypes releases the GIL for each call into it."""
    suffix = "dylib" if sys.platform == "darwin" else "so"
    path = importlib.resources.files(__package__) / f"libpooling_runtime.{suffix}"
    runtime = ctypes.CDLL(str(path))
    runtime.pooling_call_guarded.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
    return runtime


def jit(
    module: ir.Module, entry: str, data: Mapping[str, int] | None = None
) -> tuple[ExecutionEngine, int]:
    """Compile LLVM-dialect IR against the runtime and the addresses in `data`.

    Returns the engine, which owns the code, and the address of `entry` as a `PoolingFunction`.
    """
    engine = ExecutionEngine(module, opt_level=2)
    symbols = {name: getattr(library(), name) for name in _FOR_COMPILED_CODE} | dict(data or {})
    for name, address in symbols.items():
        engine.raw_register_runtime(name, ctypes.cast(address, ctypes.c_void_p))
    function = engine.raw_lookup(entry)
    if not function:
        raise CompilationError("the compiled code cannot be linked: a symbol is missing")
    return engine, function
