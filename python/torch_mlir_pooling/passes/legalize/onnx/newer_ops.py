"""ONNX's ops that are newer than torch-mlir's conversion, and that ATen has too."""

from functools import partial

from torch_mlir import ir

from ..aten.torch_builder import aten
from .onnx_builder import rewrite_operators


def lower_newer_ops(module: ir.Module) -> None:
    for name in ("Expm1", "Log1p"):
        rewrite_operators(module, name, partial(_as_aten, name.lower()))


def _as_aten(name: str, op: ir.Operation) -> list[ir.Value]:
    return [aten(name, op.result.type, *op.operands)]
