"""Refusing a type that a GPU lacks. IREE would fail obscurely on some, and miscompute others."""

from torch_mlir import ir

from ...errors import CompilationError
from ...passes.mlir.diagnostics import location_text
from ...passes.mlir.traversal import find_ops
from .machine import Machine

_NAMES = {"f64": "float64", "f16": "float16", "bf16": "bfloat16", "i16": "int16", "i1": "bool"}


def refuse_missing_types(module: ir.Module, machine: Machine) -> None:
    missing = machine.missing_types

    def lacking(op: ir.Operation) -> list[str]:
        # torch-mlir holds a Python float in an f64 tensor of rank 0, which IREE folds away.
        types = [value.type for value in op.operands]
        tensors = [kind for kind in types if isinstance(kind, ir.RankedTensorType) and kind.rank]
        return [name for kind in tensors if (name := str(kind.element_type)) in missing]

    for op in find_ops(module.operation, lambda op: bool(lacking(op))) if missing else ():
        name = _NAMES.get(lacking(op)[0], "8-bit integers")
        raise CompilationError(
            f"{location_text(op.location)}: error: the model computes in {name}, which the GPU "
            f"{machine.platform} lacks. Use another type, or another vulkan_target"
        )
