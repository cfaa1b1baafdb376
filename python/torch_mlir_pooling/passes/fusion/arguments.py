"""The name and the plain arguments of an ATen or ONNX op, as the table of steps takes them."""

from typing import Any

from torch_mlir import ir

from ...ops.elements import Element
from ...ops.epilogue import HALVES, REALS
from ..mlir.torch_values import argument, constant, declared, name_of, producer, text_constant
from . import quantization

CASTS = ("to", "_to_copy", "convert_element_type", "Cast")
# By op, the position of the number that fills its result.
_FILLERS = {"scalar_tensor": 0, "full": 1, "full_like": 1}


def stem_of(op: ir.Operation | None) -> str:
    """The name of a standard op, without its dialect and overload."""
    match name_of(op).split("."):
        case ["onnx", stem] | ["torch", "aten" | "prims", stem, *_]:
            return stem
    return ""


def plain_argument(value: ir.Value) -> Any:
    """The number of a constant that has just one, or is filled with one. Else the value itself."""
    shape, op = declared(value)[0], producer(value)
    if shape is None:
        found = (read(value) for read in (constant, text_constant, argument))
        return next((known for known in found if known is not None), None)
    if op and stem_of(op) in _FILLERS and declared(value)[1] in (*REALS, "i1"):
        number = op.operands[_FILLERS[stem_of(op)]]
        maker = producer(number)
        number = maker.operands[0] if maker and name_of(maker) == "torch.aten.Int.bool" else number
        number = plain_argument(number)
        return number if isinstance(number, int | float) else value
    values = quantization.constant_reals(value) if set(shape) <= {1} else None
    return value if values is None else values.item()


def widens(op: ir.Operation | None) -> bool:
    """Whether it casts a half type to f32."""
    if op is None or stem_of(op) not in CASTS:
        return False
    return declared(op.operands[0])[1] in HALVES and declared(op.result)[1] is Element.F32


def uncast(value: ir.Value) -> ir.Value:
    op = producer(value)
    return op.operands[0] if op and widens(op) else value
