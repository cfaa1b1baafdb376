"""A negative pad as a slice. torch-mlir gives it to `tensor.pad`, for which it is undefined."""

from torch_mlir import ir

from ...mlir.torch_dialect import value_tensor_type
from ...mlir.torch_values import constant
from .torch_builder import aten, element_of, entries, operand, rewrite, shape_of


def crop_negative_pads(module: ir.Module) -> None:
    rewrite(module, {"torch.aten.constant_pad_nd"}, _padded_and_cropped)


def _padded_and_cropped(op: ir.Operation) -> list[ir.Value] | None:
    """The pad comes first, since a crop may reach into the other side's padding."""
    source, amounts, fill = op.operands
    pads = [pad if constant(pad) is None else constant(pad) for pad in entries(amounts) or ()]
    if all(map(_adds, pads)):
        return None
    shape, wanted, element = shape_of(source), shape_of(op.result), element_of(op.result)
    added = [max(pad, 0) if isinstance(pad, int) else _positive_part(pad) for pad in pads]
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
            start, cut = (
                aten("sub.int", integer, *amount)
                for amount in zip(added[pair], pads[pair], strict=True)
            )
            end = aten("sub.int", integer, aten("size.int", integer, value, axis), cut)
            shape[axis] = wanted[axis]
            kind = value_tensor_type(shape, element)
            value = aten("slice.Tensor", kind, value, axis, start, end, 1)
    return [ir.Operation.create("torch.tensor_static_info_cast", [op.result.type], [value]).result]


def _adds(pad: int | ir.Value) -> bool:
    return isinstance(pad, int) and pad >= 0


def _positive_part(pad: ir.Value) -> ir.Value:
    return ir.Operation.create("torch.prim.max.int", [pad.type], [pad, operand(0)]).result
