"""Conversions that torch-mlir has no lowering for."""

from functools import partial

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from .torch_builder import element_of, mapped, rewrite, scalar_type, shape_of

# Round this number, neighbouring f64 values are 1 apart.
_UNIT_STEPS = 1.5 * 2**52


def lower_conversions(module: ir.Module) -> None:
    rewrite(module, {"torch.aten.view.dtype"}, _bitcast)
    # A dynamic size times a scale factor comes to this.
    rewrite(module, {"torch.aten.Int.float"}, _truncated)


def _bitcast(op: ir.Operation) -> list[ir.Value] | None:
    source, element = op.operands[0], element_of(op.result)
    kinds = [scalar_type(name) for name in (element_of(source), element)]
    widths = [getattr(kind, "width", None) for kind in kinds]
    if None in widths or widths[0] != widths[1] or shape_of(source) != shape_of(op.result):
        return None
    return [mapped(partial(arith.bitcast, kinds[1]), element, source)]


def _truncated(op: ir.Operation) -> list[ir.Value]:
    """IREE's host code cannot convert an f64, so the integer is read from the bits of a sum."""
    number = ir.Operation.create("torch_c.to_f64", [scalar_type("f64")], list(op.operands)).result
    zero, shift = (arith.constant(number.type, value) for value in (0.0, _UNIT_STEPS))
    is_negative = arith.cmpf(arith.CmpFPredicate.OLT, number, zero)
    shifted = arith.addf(arith.select(is_negative, math.ceil(number), math.floor(number)), shift)
    whole = arith.subi(*(arith.bitcast(scalar_type("si64"), value) for value in (shifted, shift)))
    return [ir.Operation.create("torch_c.from_i64", [op.result.type], [whole]).result]
