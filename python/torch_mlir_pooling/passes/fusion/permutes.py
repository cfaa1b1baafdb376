"""Folding the permutes round an op into the order in which it reads and writes."""

from collections.abc import Container
from dataclasses import replace
from typing import Any, cast

from torch_mlir import ir

from ...emitters.linalg.tensors import Order, channels_last, logical, physical
from ..groups import Description, Group, OrderedTensor, in_order
from ..mlir.torch_values import (
    argument,
    constant,
    declared,
    name_of,
    only_user,
    producer,
    shapes_agree,
    stored_element,
)
from ..pooling.aten_operators import MAKE_QUANTIZED
from ..pooling.onnx_operators import onnx_attributes

_PERMUTES = ("torch.aten.permute", "torch.aten.transpose.int", "onnx.Transpose")
_UNWRAP = "torch.aten.int_repr"


def fold_permutes(
    group: Group[Description], unfoldable: Container[ir.Operation]
) -> Group[Description]:
    """The ops that only give stored integers a quantized type, or take it away, go with them."""
    before, after = list(group.before), list(group.after)

    def foldable(op: ir.Operation, wrapper: str) -> Order | None:
        if op in unfoldable:
            return None
        return _unmoved(op) if op.name == wrapper else permutation_of(op)

    def upstream(ordered: OrderedTensor) -> OrderedTensor:
        while (op := producer(ordered.value)) and (permutation := foldable(op, MAKE_QUANTIZED)):
            before.append(op)
            order = tuple(ordered.order[permutation.index(n)] for n in range(len(permutation)))
            ordered = replace(ordered, value=op.operands[0], order=order)
            if only_user(op.results[0]) is None:
                # If each reader of a long chain went all the way up, the time would be quadratic.
                break
        return ordered

    def downstream(ordered: OrderedTensor) -> OrderedTensor:
        while (op := only_user(ordered.value)) and (permutation := foldable(op, _UNWRAP)):
            after.append(op)
            order = tuple(physical(ordered.order, permutation))
            scaling = None if op.name == _UNWRAP else ordered.scaling
            ordered = OrderedTensor(op.result, order, scaling)
        return ordered

    operands = tuple(map(upstream, group.operands))
    results = tuple(map(downstream, group.results))
    return replace(group, operands=operands, results=results, before=(*before,), after=(*after,))


def with_source_in_rows(
    group: Group[Description], unfoldable: Container[ir.Operation]
) -> Group[Description]:
    """For a group that takes rows of channels one by one, which its chain may have regrouped."""
    folded = fold_permutes(replace(group, results=()), unfoldable)
    order = folded.operands[0].order
    # Any other order only shuffles the rows, which a gather does better.
    folded = folded if order in (tuple(sorted(order)), channels_last(len(order))) else group
    (source,), described = folded.operands, cast(Any, group.description)
    is_same = logical(declared(source.value)[0] or (), source.order) == list(described.source_shape)
    operands = (replace(source, is_reshaped=not is_same),)
    return replace(group, operands=operands, before=folded.before)


def _unmoved(op: ir.Operation) -> Order | None:
    source, result = op.operands[0], op.results[0]
    is_same = stored_element(source) is stored_element(result)
    agrees = is_same and shapes_agree(declared(source)[0], declared(result)[0])
    return in_order(source).order if agrees else None


def permutation_of(op: ir.Operation) -> Order | None:
    """For each dimension of a permute's result, the operand's dimension that it is.

    A permute that contradicts its types has none: that is for its own lowering to report.
    """
    if name_of(op) not in _PERMUTES or not len(op.operands) or len(op.results) != 1:
        return None
    (source, element), (result, result_element) = declared(op.operands[0]), declared(op.results[0])
    if source is None or element is None or element != result_element:
        return None
    rank = len(source)
    dimensions = _dimensions(op, rank)
    if not (isinstance(dimensions, list) and all(isinstance(d, int) for d in dimensions)):
        return None
    order = tuple(d + rank if d < 0 else d for d in dimensions)
    is_permutation = sorted(order) == list(range(rank))
    return order if is_permutation and shapes_agree(physical(source, order), result) else None


def _dimensions(op: ir.Operation, rank: int) -> object:
    """The permutation as the op states it."""
    if name_of(op) == "onnx.Transpose":
        return onnx_attributes(op).get("perm", list(reversed(range(rank))))
    if name_of(op) == "torch.aten.permute":
        return argument(op.operands[1])
    first, second = constant(op.operands[1]), constant(op.operands[2])
    if not all(isinstance(d, int) and -rank <= d < rank for d in (first, second)):
        return None
    swapped = list(range(rank))
    swapped[first], swapped[second] = swapped[second], swapped[first]
    return swapped
