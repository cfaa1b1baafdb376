"""Ops whose result's shape only run time knows."""

import functools

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, cf, tensor, torch

from ....emitters.indexing import index
from ...mlir.diagnostics import location_text
from ...mlir.torch_dialect import from_builtin_tensor, to_i64
from ...pooling.onnx_operators import onnx_attributes, onnx_function
from ..aten.torch_builder import aten, builtin, element_of, entries, like, rewrite, shape_of
from .onnx_builder import builtin_type, cast, elementwise, operator, rewrite_operators, tensor_of


def check_squeezes(module: ir.Module) -> None:
    """Loading gives a `Squeeze` with no axes those that are 1, and lists the dynamic ones."""

    def check(op: ir.Operation) -> None:
        for axis in onnx_attributes(op).get("kept_axes", ()):
            size = aten("size.int", ir.Type.parse("!torch.int"), op.operands[0], axis)
            torch.RuntimeAssertOp(
                aten("ne.int", ir.Type.parse("!torch.bool"), size, 1),
                f"{location_text(op.location)}: 'onnx.Squeeze' op has no axes, and would change "
                f"its rank since the dynamic axis {axis} is 1. Name the axes, or fix the size",
            )

    rewrite_operators(module, "Squeeze", check)


def empty_reversed_ranges(module: ir.Module) -> None:
    """torch-mlir gives a `Range` that ends before its start a negative length."""

    def hold_limit(op: ir.Operation) -> None:
        start, limit, step = op.operands
        zero = cast(tensor_of(np.zeros((), np.int64)), element_of(step))
        rises = operator("Greater", like(step, "i1"), step, zero)
        held = (elementwise(name, limit, start) for name in ("Max", "Min"))
        op.operands[1] = operator("Where", limit.type, rises, *held)

    rewrite_operators(module, "Range", hold_limit)


def lower_dynamic_views(module: ir.Module) -> None:
    """In a function from ONNX, torch-mlir guesses which dynamic sizes a view keeps."""
    rewrite(module, ("torch.aten.view",), _reshaped)


def _reshaped(op: ir.Operation) -> list[ir.Value] | None:
    source, wanted = op.operands[0], entries(op.operands[1])
    is_dynamic = None in (*shape_of(source), *shape_of(op.result))
    if not (is_dynamic and wanted and shape_of(source) and onnx_function(op)):
        return None
    flat, one = builtin(source), index(1)
    count = _product([tensor.dim(flat, index(axis)) for axis in range(flat.type.rank)])
    sizes = [arith.index_cast(one.type, to_i64(size)) for size in wanted]
    is_open = [arith.cmpi(arith.CmpIPredicate.slt, size, index(0)) for size in sizes]
    others = _product(
        [arith.select(*each) for each in zip(is_open, [one] * len(sizes), sizes, strict=True)]
    )
    rest = arith.divui(count, arith.maxui(others, one))
    sizes = [arith.select(flag, rest, size) for flag, size in zip(is_open, sizes, strict=True)]
    cf.assert_(
        arith.cmpi(arith.CmpIPredicate.eq, _product(sizes), count),
        f"{location_text(op.location)}: the new shape has another number of elements than the old",
    )
    shape = tensor.from_elements(ir.RankedTensorType.get([len(sizes)], one.type), sizes)
    kind = builtin_type(op.result)
    return [from_builtin_tensor(tensor.reshape(kind, flat, shape), op.result.type)]


def _product(sizes: list[ir.Value]) -> ir.Value:
    return functools.reduce(arith.muli, sizes)
