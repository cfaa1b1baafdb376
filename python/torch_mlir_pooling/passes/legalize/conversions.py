"""Conversions that torch-mlir has no lowering for."""

from functools import partial

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from ..mlir.torch_builder import (
    aten,
    converted,
    element_of,
    mapped,
    reinterpreted,
    rewriting,
    scalar_type,
    shape_of,
)
from ..mlir.torch_values import name_of

# Round this number, neighbouring f64 values are 1 apart.
_UNIT_STEPS = 1.5 * 2**52
# Loading leaves no other op on a uint16 or uint32 than a cast between these.
_SAME_BITS = ({"ui16", "si16"}, {"ui32", "si32"})


@rewriting("onnx.Cast")
def lower_integer_casts(op: ir.Operation) -> list[ir.Value] | None:
    """torch-mlir's conversion has no number for these integers."""
    source, element = op.operands[0], element_of(op.result)
    if {element_of(source), element} in _SAME_BITS:
        return [reinterpreted(source, element)]
    return [converted(source, element)] if element == "si16" else None


@rewriting("onnx.Expm1", "onnx.Log1p")
def lower_newer_ops(op: ir.Operation) -> list[ir.Value]:
    """These are newer than torch-mlir's conversion, and ATen has them too."""
    return [aten(name_of(op).removeprefix("onnx.").lower(), op.result.type, *op.operands)]


@rewriting("torch.aten.view.dtype")
def lower_bitcasts(op: ir.Operation) -> list[ir.Value] | None:
    source, element = op.operands[0], element_of(op.result)
    kinds = [scalar_type(name) for name in (element_of(source), element)]
    widths = [getattr(kind, "width", None) for kind in kinds]
    if None in widths or widths[0] != widths[1] or shape_of(source) != shape_of(op.result):
        return None
    return [mapped(partial(arith.bitcast, kinds[1]), element, source)]


@rewriting("torch.aten.Int.float")
def truncate_on_the_host(op: ir.Operation) -> list[ir.Value]:
    """A dynamic size times a scale factor comes to this.

    IREE's host code cannot convert an f64, so the integer is read from the bits of a sum.
    """
    number = ir.Operation.create("torch_c.to_f64", [scalar_type("f64")], list(op.operands)).result
    zero, shift = (arith.constant(number.type, value) for value in (0.0, _UNIT_STEPS))
    is_negative = arith.cmpf(arith.CmpFPredicate.OLT, number, zero)
    shifted = arith.addf(arith.select(is_negative, math.ceil(number), math.floor(number)), shift)
    whole = arith.subi(*(arith.bitcast(scalar_type("si64"), value) for value in (shifted, shift)))
    return [ir.Operation.create("torch_c.from_i64", [op.result.type], [whole]).result]
