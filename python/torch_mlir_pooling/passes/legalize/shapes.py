"""Ops that only arrange elements, whose sizes torch-mlir or IREE gets wrong."""

from functools import partial

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor, torch

from ...emitters.indexing import as_size, index, indices
from ...emitters.linalg.tensors import Tensor, concatenated, tensor_type
from ...ops.sizes import product, select
from ..mlir.torch_builder import (
    DTYPES,
    aten,
    builtin,
    builtin_type,
    element_of,
    entries,
    in_place_of,
    operand,
    rewriting,
    shape_of,
)
from ..mlir.torch_dialect import to_i64, value_tensor_type
from ..mlir.torch_values import constant, name_of
from ..pooling.onnx_operators import onnx_function

_MOST_DYNAMIC_PARTS = 16


@rewriting("onnx.Reshape", where=lambda op: name_of(op).startswith(("torch.aten.", "torch.prims.")))
def drop_empty_results(op: ir.Operation) -> list[ir.Value] | None:
    """torch-mlir divides by zero on a view of an empty tensor."""
    shape = shape_of(op.result) if len(op.results) == 1 else []
    if 0 not in shape or None in shape or element_of(op.result) not in DTYPES:
        return None
    return [aten("zeros", op.result.type, shape, DTYPES[element_of(op.result)], None, None, None)]


@rewriting("torch.aten.view")
def lower_dynamic_views(op: ir.Operation) -> list[ir.Value] | None:
    """torch-mlir guesses which dynamic sizes stay together."""
    wanted = entries(op.operands[1])
    dynamic = max(shape_of(value).count(None) for value in (op.operands[0], op.result))
    # PyTorch's types have every static size, so a lone dynamic one leaves nothing to guess.
    if dynamic < (1 if onnx_function(op) else 2) or not (wanted and shape_of(op.operands[0])):
        return None
    source = Tensor.of(builtin(op.operands[0]))
    value, count = source.value, product(source.shape)
    if len(wanted) > 1:
        sizes = [as_size(to_i64(size)) for size in wanted]
        rest = count // product(select(size < 0, 1, size) for size in sizes)
        listed = indices([select(size < 0, rest, size) for size in sizes])
        shape = tensor.from_elements(tensor_type([len(sizes)], ir.IndexType.get()), listed)
        value = tensor.reshape(builtin_type(op.result), value, shape)
    elif len(source.shape) > 1:
        # IREE cannot take a `reshape` to one dimension.
        row = tensor_type([count], value.type.element_type)
        value = tensor.collapse_shape(row, value, [list(source.order)])
    return [in_place_of(op.result, value)]


@rewriting("torch.aten.cat")
def write_long_concatenations(op: ir.Operation) -> list[ir.Value] | None:
    """MLIR makes one affine sum of many dynamic sizes, which is too deep for it to read back."""
    values, axis = entries(op.operands[0]) or [], constant(op.operands[1])
    kinds = {(element_of(value), len(shape_of(value))) for value in (*values, op.result)}
    if axis is None or len(kinds) > 1:
        return None
    if sum(shape_of(value)[axis] is None for value in values) <= _MOST_DYNAMIC_PARTS:
        return None
    whole = concatenated([Tensor.of(builtin(value)) for value in values], axis)
    return [in_place_of(op.result, whole.value)]


@rewriting("torch.aten.constant_pad_nd")
def crop_negative_pads(op: ir.Operation) -> list[ir.Value] | None:
    """torch-mlir gives a negative pad to `tensor.pad`, for which it is undefined.

    The pad comes first, since a crop may reach into the other side's padding.
    """
    source, amounts, fill = op.operands
    pads = [pad if constant(pad) is None else constant(pad) for pad in entries(amounts) or ()]
    if all(map(_adds, pads)):
        return None
    shape, wanted, element = shape_of(source), shape_of(op.result), element_of(op.result)
    added = [max(n, 0) if isinstance(n, int) else torch.prim_max_int(n, operand(0)) for n in pads]
    # The amounts come in pairs, starting from the last axis.
    pairs = {len(shape) - 1 - n // 2: slice(n, n + 2) for n in range(0, len(pads), 2)}
    for axis, pair in pairs.items():
        parts = [shape[axis], *added[pair]]
        known = [part for part in parts if isinstance(part, int)]
        shape[axis] = sum(known) if len(known) == len(parts) else None
    value = aten("constant_pad_nd", value_tensor_type(shape, element), source, added, fill)
    integer = operand(0).type
    for axis, pair in pairs.items():
        if not all(map(_adds, pads[pair])):
            start, cut = map(partial(aten, "sub.int", integer), added[pair], pads[pair])
            end = aten("sub.int", integer, aten("size.int", integer, value, axis), cut)
            shape[axis] = wanted[axis]
            kind = value_tensor_type(shape, element)
            value = aten("slice.Tensor", kind, value, axis, start, end, 1)
    return [torch.tensor_static_info_cast(op.result.type, value)]


def _adds(pad: int | ir.Value) -> bool:
    return isinstance(pad, int) and pad >= 0


@rewriting("tensor.from_elements")
def flatten_element_lists(op: ir.Operation) -> list[ir.Value] | None:
    """IREE stores each listed element by a fill, whose length is right only in one dimension."""
    kind = op.result.type
    if kind.rank < 2 or len(op.operands) < 2:
        return None
    row = tensor_type([len(op.operands)], kind.element_type)
    is_float = isinstance(kind.element_type, ir.FloatType)
    zero = (ir.FloatAttr if is_float else ir.IntegerAttr).get(kind.element_type, 0)
    # Unlike a flat list, insertions are not folded back into the reshape.
    result = arith.ConstantOp(row, ir.DenseElementsAttr.get_splat(row, zero)).result
    for place, element in enumerate(op.operands):
        result = tensor.insert(element, result, [index(place)])
    return [tensor.expand_shape(kind, result, [list(range(kind.rank))], [], kind.shape)]
