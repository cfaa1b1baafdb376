"""Lowers Torch-dialect and ONNX pooling to `linalg.generic`. See docs/api.md."""

import importlib
from types import ModuleType

from .compiled.entry import compile
from .pooling_pass.lowering import ConvertTorchPoolingToLinalg, lower_pooling
from .errors import CompilationError, ExecutionError, InputError, InvalidPoolingError, MissingExtraError, PoolingError, UnsupportedPoolingError
from .report import Report

__all__ = [
    "CompilationError",
    "ConvertTorchPoolingToLinalg",
    "ExecutionError",
    "InputError",
    "InvalidPoolingError",
    "MissingExtraError",
    "PoolingError",
    "Report",
    "UnsupportedPoolingError",
    "compile",
    "lower_pooling",
]


def __getattr__(name: str) -> ModuleType:
    """Load a public submodule on first use, since `fx` and `onnx` need extras."""
    if name in ("builder", "fx", "onnx"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
