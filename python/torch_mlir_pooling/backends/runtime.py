"""The C runtime, declared in include/torch_mlir_pooling/runtime.h."""

import ctypes
import functools
import importlib.resources
import struct
import sys

OUT_OF_MEMORY = -1
# A `PoolingCall`. Packing one is faster than having ctypes convert six arguments.
CALL = struct.Struct("PqPPPP")


class Launch(ctypes.Structure):
    _fields_ = (
        ("kernel", ctypes.c_void_p),
        ("sizes", ctypes.POINTER(ctypes.c_int64)),
        ("units", ctypes.c_int64),
        ("useful_threads", ctypes.c_int64),
        ("scratch_bytes", ctypes.c_int64),
    )


@functools.cache
def library() -> ctypes.CDLL:
    """The runtime. ctypes releases the GIL for each call into it."""
    suffix = "dylib" if sys.platform == "darwin" else "so"
    path = importlib.resources.files(__package__) / f"libpooling_runtime.{suffix}"
    runtime = ctypes.CDLL(str(path))
    runtime.pooling_call_guarded.argtypes = (ctypes.c_void_p, ctypes.c_void_p)
    return runtime
