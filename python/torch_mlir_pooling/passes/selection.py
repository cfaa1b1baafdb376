"""The groups of sorts, of non-maximum suppression and of `nonzero`. They take in no neighbour.

torch-mlir's sort takes quadratic time. Its suppression does too, and drops boxes with no area.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, cf

from ..emitters import arithmetic
from ..emitters.linalg.tensors import Order, Tensor
from ..emitters.selection.tensors import emit_nonzeros, emit_ranking, emit_suppression
from ..errors import InvalidPoolingError, UnsupportedPoolingError
from ..ops.elements import Element
from ..ops.frontends.call import TensorSpec, known_spec
from ..ops.frontends.selection import describe_nonzeros, describe_ranking, describe_suppression
from ..ops.rules import Rules
from ..ops.selection import Corners, NonZeros, Ranking, Suppression
from ..ops.sizes import Size, equal, product, symbol
from ..planner.selection import plan_selection
from .bridge import message_start
from .groups import Group, OrderedTensor, in_order
from .mlir.diagnostics import location_text
from .mlir.torch_values import (
    Item,
    argument,
    constant,
    declared,
    name_of,
    only_element,
    tensor_spec,
)
from .pooling.onnx_operators import onnx_attributes, optional_operand
from .sites import Results, Site

_OVERLAP_RANGE = "iou_threshold must be from 0 to 1"


def selection_group(op: ir.Operation) -> Group[Any] | None:
    with located_refusals(op):
        return SELECTIONS[name_of(op)](op)


@contextlib.contextmanager
def located_refusals(op: ir.Operation) -> Iterator[None]:
    try:
        yield
    except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
        where = location_text(op.location)
        raise type(refusal)(f"{where}: error: {refusal.about(name_of(op))}") from None


def _ranking(op: ir.Operation, count: Any, axis: Any, descending: Any) -> Group[Ranking] | None:
    source, rules = tensor_spec(op.operands[0]), Rules()
    is_plain = isinstance(source, TensorSpec) and isinstance(source.element, Element)
    if not (is_plain and isinstance(axis, int) and isinstance(descending, int)):
        return None
    assert isinstance(source, TensorSpec)
    ranking, order = describe_ranking(source, axis, count, bool(descending), rules)
    operands = (OrderedTensor(op.operands[0], order),)
    # ONNX has no type for a result that a node leaves out.
    typed = itertools.takewhile(lambda result: declared(result)[1], op.results)
    results = tuple(OrderedTensor(result, order) for result in typed)
    return Group(op, ranking, rules, operands, operands, results)


def _top_of_onnx(op: ir.Operation) -> Group[Ranking] | None:
    given = onnx_attributes(op)
    return _ranking(op, _integer(op.operands[1]), given.get("axis", -1), given.get("largest", 1))


def _integer(value: ir.Value) -> Size:
    return symbol(Item(value, 0)) if (known := only_element(value)) is None else int(known)


def known_tensor(value: ir.Value, name: str) -> TensorSpec:
    return known_spec(name, tensor_spec(value))


def _suppression(
    op: ir.Operation, most: Size | None, corners: Corners, has_floor: bool
) -> Group[Suppression]:
    rules, operands = Rules(), tuple(map(in_order, op.operands[:2]))
    boxes, scores = map(known_tensor, op.operands, ("boxes", "scores"))
    suppression = describe_suppression(boxes, scores, most, corners, has_floor, rules)
    return Group(op, suppression, rules, operands, operands, (in_order(op.result),))


def _suppression_of_torchvision(op: ir.Operation) -> Group[Suppression]:
    group, limit = _suppression(op, None, Corners.LOW_THEN_HIGH, False), constant(op.operands[2])
    if limit is None:
        raise UnsupportedPoolingError("iou_threshold is not known at compile time")
    # torchvision compares with the limit as a double, and the next float below it does the same.
    rounded = np.array([limit], str(group.description.element))
    rounded = np.nextafter(rounded, -np.inf) if rounded.item() > limit else rounded
    return replace(group, tables={0: rounded})


def _suppression_of_onnx(op: ir.Operation) -> Group[Suppression]:
    most, limit, floor = (optional_operand(op, position) for position in (2, 3, 4))
    is_centred = onnx_attributes(op).get("center_point_box", 0)
    corners = Corners.CENTRE_AND_SIZE if is_centred else Corners.ANY_DIAGONAL
    group = _suppression(op, _integer(most) if most else 0, corners, floor is not None)
    group.rules.require(
        is_centred in (0, 1), f"center_point_box is {is_centred}, but must be 0 or 1"
    )
    for name, value in {
        "max_output_boxes_per_class": most,
        "iou_threshold": limit,
        "score_threshold": floor,
    }.items():
        shape = list(known_tensor(value, name).shape) if value else []
        group.rules.require(
            equal(product(shape), 1), f"{name} has shape {shape}, but must have one element"
        )
    tensors = {1: in_order(floor)} if floor else {}
    if (known := only_element(limit) if limit else 0) is None:
        return replace(group, tensors={0: in_order(limit), **tensors})
    group.rules.require(0 <= known <= 1, f"{_OVERLAP_RANGE}, but is {known}")
    tables = {0: np.array([known], str(group.description.element))}
    return replace(group, tables=tables, tensors=tensors)


def _nonzeros(order: Order, op: ir.Operation) -> Group[NonZeros]:
    rules, operands = Rules(), (in_order(op.operands[0]),)
    mask = known_tensor(op.operands[0], "the input")
    if not mask.shape or mask.element is not Element.I8:
        raise UnsupportedPoolingError("the input has no axis, or a type that is not lowered")
    results = (OrderedTensor(op.result, order),)
    return Group(op, describe_nonzeros(mask, rules), rules, operands, operands, results)


SELECTIONS: dict[str, Callable[[ir.Operation], Group[Any] | None]] = {
    "torch.aten.sort": lambda op: _ranking(op, None, *map(argument, op.operands[1:])),
    "torch.aten.topk": lambda op: _ranking(op, *map(argument, op.operands[1:4])),
    "onnx.TopK": _top_of_onnx,
    "torch.torchvision.nms": _suppression_of_torchvision,
    "onnx.NonMaxSuppression": _suppression_of_onnx,
    "torch.aten.nonzero": partial(_nonzeros, (0, 1)),
    "onnx.NonZero": partial(_nonzeros, (1, 0)),
}


def emit_selection_group(site: Site[Any]) -> Results:
    selection = site.bridge.checked(site.group.description)
    plan = plan_selection(selection, site.job.target)
    how = (plan.strategy, plan.reason) if plan else ("merge-sort", "the target takes only linalg")
    site.job.others.append(site.entry(*how))
    source = site.bridge.operand(site.group.operands[0], selection.source_shape)
    match selection:
        case Ranking():
            values, places = emit_ranking(selection, plan, source)
            return [(values, selection.element), (places, Element.I64)][: len(site.group.results)]
        case NonZeros():
            return [(emit_nonzeros(selection, plan, source), Element.I64)]
    scores = site.bridge.operand(site.group.operands[1], selection.scores.source_shape)
    return [(emit_suppression(selection, plan, [source, scores, *_limits(site)]), Element.I64)]


def _limits(site: Site[Suppression]) -> list[Tensor]:
    """That of the overlap, and any floor of the scores."""
    group = site.group
    limits = {number: Tensor.constant(table) for number, table in group.tables.items()}
    limits |= {n: site.bridge.operand(value, None) for n, value in group.tensors.items()}
    if 0 in group.tensors:
        limit = limits[0].at((0,) * len(limits[0].shape))
        zero, one = (arithmetic.constant(end, group.description.element) for end in (0, 1))
        holds = map(partial(arith.cmpf, arith.CmpFPredicate.OLE), (zero, limit), (limit, one))
        cf.assert_(arith.andi(*holds), message_start(group.op) + _OVERLAP_RANGE)
    return [limits[number] for number in sorted(limits)]
