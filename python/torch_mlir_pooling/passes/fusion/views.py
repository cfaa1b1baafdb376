"""Reading the ops that only move elements, as strides. No IR is created."""

from collections.abc import Container
from typing import Any, cast

from torch_mlir import ir

from ...emitters.linalg.tensors import physical
from ...ops.frontends.call import TensorSpec
from ...ops.rules import Rules
from ...ops.sizes import Expr, Shape, product
from ...ops.strided import Strided
from ..mlir.torch_builder import entries
from ..mlir.torch_values import (
    argument,
    constant,
    contents,
    declared,
    name_of,
    producer,
    shapes_agree,
    tensor_spec,
)
from ..pooling.onnx_operators import onnx_attributes, optional_operand
from .permutes import permutation_of


def _aten(*names: str) -> set[str]:
    return {f"torch.aten.{name}" for name in names}


_LISTING = _aten("view", "reshape", "_unsafe_view")
# These add or drop only dimensions of size 1.
_SQUEEZES = {
    *_aten("squeeze", "squeeze.dim", "unsqueeze", "clone", "contiguous"),
    *("torch.prims.squeeze", "onnx.Squeeze", "onnx.Unsqueeze", "onnx.Identity"),
}
_RESHAPES = {*_LISTING, *_SQUEEZES, "onnx.Reshape", "onnx.Flatten"}
_EXPANDS = {"torch.aten.expand", "onnx.Expand"}
_SLICES = {*_aten("slice.Tensor", "select.int"), "onnx.Slice", "onnx.Gather", "onnx.Split"}


def is_view(op: ir.Operation | None) -> bool:
    return name_of(op) in _RESHAPES | _EXPANDS | _SLICES or bool(op and permutation_of(op))


def sizes_of(value: ir.Value) -> Shape | None:
    """A view's sizes are those that it lists, which can be compared with another view's."""
    spec, op = tensor_spec(value), producer(value)
    if not isinstance(spec, TensorSpec):
        return None
    listed = _listed(op) if op is not None and name_of(op) in _LISTING else None
    return spec.shape if listed is None or -1 in listed else listed


def _listed(op: ir.Operation) -> Shape | None:
    listed, stated = argument(op.operands[1]), declared(op.result)[0]
    if not isinstance(listed, list) or stated is None or len(listed) != len(stated):
        return None
    return tuple(listed[n] if size is None else size for n, size in enumerate(stated))


def reshaped(op: ir.Operation | None, shape: Shape) -> Shape | None:
    """The result's shape, if the op leaves the elements of its first operand in their order."""
    name = name_of(op)
    if op is None or len(op.results) != 1 or (stated := declared(op.result)[0]) is None:
        return None
    if order := permutation_of(op):
        moved = [n for n in order if shape[n] != 1]
        return tuple(physical(shape, order)) if moved == sorted(moved) else None
    if name not in _RESHAPES | _EXPANDS:
        return None
    found: list[Any] = list(stated)
    unknown = [size for size in shape if isinstance(size, Expr)]
    if name in _SQUEEZES and found.count(None) == len(unknown):
        found = [unknown.pop(0) if size is None else size for size in found]
    elif name in (*_LISTING, "torch.aten.expand") and (listed := _listed(op)):
        found = [None if size == -1 else size for size in listed]
    if name in _EXPANDS:
        return shape if tuple(found) == shape else None
    others = product(size for size in found if size is not None)
    if found.count(None) > 1 or others == 0:
        return None
    found = [product(shape) // others if size is None else size for size in found]
    return tuple(found) if shapes_agree([product(found)], [product(shape)]) else None


def viewed(view: Strided, value: ir.Value) -> Strided | None:
    """The view that `value` is, if its op's first operand is `view`."""
    op, stated = value.owner.operation, declared(value)[0]
    found: Strided | None = None
    if order := permutation_of(op):
        found = view.permuted(order)
    elif shape := reshaped(op, view.shape):
        found = view.reshaped(shape)
    elif name_of(op) in _SLICES:
        found = _sliced(view, value)
    elif name_of(op) in _EXPANDS and stated and None not in stated:
        pairs = zip(view.shape[::-1], stated[::-1], strict=False)
        if len(stated) >= len(view.shape) and all(own in (1, size) for own, size in pairs):
            found = view.broadcast(tuple(size or 0 for size in stated), Rules())
    return found if found and shapes_agree(found.shape, stated) else None


def _sliced(view: Strided, value: ir.Value) -> Strided | None:
    op, stated, found = value.owner.operation, declared(value)[0] or [], view
    drops = len(stated) == len(view.shape) - 1
    for axis, first, step in _cuts(op, value) or [(0, 0, 0)]:
        if not all(isinstance(n, int) for n in (axis, first, step)) or step < 1:
            return None
        if not (
            -len(view.shape) <= axis < len(view.shape) and len(stated) + drops == len(view.shape)
        ):
            return None
        axis %= len(view.shape)
        length, count = view.shape[axis], 1 if drops else stated[axis]
        if not (isinstance(length, int) and count) or (drops and first < -length):
            return None
        first = max(first + length, 0) if first < 0 else first
        is_inside = first + (count - 1) * step < length
        if not (is_inside and (cut := found.sliced(axis, first, count, step))):
            return None
        found = cut.permuted([n for n in range(len(view.shape)) if n != axis or not drops])
    return found


def _cuts(op: ir.Operation, value: ir.Value) -> list[tuple[Any, Any, Any]]:
    """The axis, the first position and the step of each cut, or nothing."""
    name, axis = name_of(op), onnx_attributes(op).get("axis", 0)
    if name == "onnx.Gather":
        index = contents(op.operands[1], most=1)
        return [(axis, index[0], 1)] if index and len(declared(op.operands[1])[0] or ()) < 2 else []
    if name == "onnx.Split":
        earlier: list[Any] = [declared(r)[0] for r in list(op.results)[: value.result_number]]
        sizes = [shape[axis] if shape and axis < len(shape) else None for shape in earlier]
        return [] if None in sizes else [(axis, sum(filter(None, sizes)), 1)]
    if name == "onnx.Slice":
        firsts, axes, steps = (optional_operand(op, n) for n in (1, 3, 4))
        starts = (None if firsts is None else contents(firsts)) or []
        listed = range(len(starts)) if axes is None else contents(axes) or []
        strides = [1] * len(starts) if steps is None else contents(steps) or []
        is_whole = len(starts) == len(listed) == len(strides)
        return list(zip(listed, starts, strides, strict=True)) if is_whole else []
    first = 0 if argument(op.operands[2]) is None else constant(op.operands[2])
    return [(constant(op.operands[1]), first, constant(op.operands[4]) if "slice" in name else 1)]


def concatenation(op: ir.Operation) -> tuple[list[ir.Value], int | None]:
    """The tensors that an op joins and the axis, or else no axis."""
    if name_of(op) == "onnx.Concat":
        values, axis = list(op.operands), onnx_attributes(op).get("axis")
    elif name_of(op) == "torch.aten.cat":
        values, axis = entries(op.operands[0]) or [], constant(op.operands[1])
    else:
        return [], None
    shape, element = declared(op.result)
    is_alike = values and all(declared(value)[1] == element for value in values)
    rank = len(shape or ())
    is_known = is_alike and axis in range(-rank, rank)
    return values, cast(int, axis) % rank if is_known else None


def before_reshapes(
    value: ir.Value, unfoldable: Container[ir.Operation]
) -> tuple[ir.Value, tuple[ir.Operation, ...]]:
    """The furthest static tensor with the same rows in the same order, and the ops since."""
    ops: list[ir.Operation] = []
    while (op := producer(value)) and op not in unfoldable and is_view(op) and len(ops) < 8:
        shape: Any = declared(op.operands[0])[0] or [None]
        if None in shape or len(shape) < 2 or (reshaped(op, tuple(shape)) or [0])[-1] != shape[-1]:
            break
        value, ops = op.operands[0], [*ops, op]
    return value, tuple(ops)
