"""The casts to and from integers that torch-mlir's conversion has no number for."""

from torch_mlir import ir

from ..aten.torch_builder import converted, element_of, reinterpreted
from .onnx_builder import rewrite_operators

# Loading leaves no other op on a uint16 or uint32 than a cast between these.
_SAME_BITS = ({"ui16", "si16"}, {"ui32", "si32"})


def lower_integer_casts(module: ir.Module) -> None:
    rewrite_operators(module, "Cast", _lowered)


def _lowered(op: ir.Operation) -> list[ir.Value] | None:
    source, element = op.operands[0], element_of(op.result)
    if {element_of(source), element} in _SAME_BITS:
        return [reinterpreted(source, element)]
    return [converted(source, element)] if element == "si16" else None
