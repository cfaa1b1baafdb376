"""A norm, with the permutes before it and the steps after it."""

import contextlib
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from torch_mlir import ir

from ...emitters.linalg.tensors import channels_last, logical
from ...errors import UnsupportedPoolingError
from ...ops.elements import Element
from ...ops.epilogue import REALS, Add, Scale
from ...ops.frontends.steps import require
from ...ops.normalization import Normalization
from ...ops.rules import Rules
from ...ops.sizes import product, provably
from ...planner.targets.target import Target
from ..groups import Group, OrderedTensor, in_order
from ..mlir.torch_values import (
    contents,
    declared,
    name_of,
    only_user,
    producer,
    shapes_agree,
)
from .arguments import CASTS, plain_argument, stem_of, widens
from .chains import Chain, Chains, followed
from .norm_patterns import GROUP_NORMS, Norm
from .permutes import fold_permutes, with_source_in_rows
from .terms import IrTerms
from .views import sizes_of

_RESHAPES = ("view", "reshape")


class _Reading(NamedTuple):
    """One way to see a norm: its source with the channels second, and where its result is."""

    source: OrderedTensor
    groups: int | None
    start: Chain
    before: tuple[ir.Operation, ...] = ()


def norm_group(
    norm: Norm, carried: Container[ir.Value], unfoldable: Container[ir.Operation], target: Target
) -> Group[Normalization] | None:
    """Of the ways to see it, the first that takes in the most."""
    groups = []
    for reading in _readings(norm, carried, unfoldable):
        with contextlib.suppress(UnsupportedPoolingError):
            groups.append(_group(norm, reading, carried, unfoldable, target))
    return max(groups, key=lambda group: len(group.after), default=None)


def _readings(
    norm: Norm, carried: Container[ir.Value], unfoldable: Container[ir.Operation]
) -> Iterator[_Reading]:
    source, axes, groups, _ = norm.mean
    shape, start = declared(source)[0] or [], Chain(norm.last.result, ops=(norm.last,))
    rank, found = len(shape), []
    is_grouped = stem_of(norm.last) in GROUP_NORMS
    if len(axes) == 1 and rank > 1 and not is_grouped and (axis := min(axes)) in (1, rank - 1):
        order = tuple(range(rank)) if axis == 1 else channels_last(rank)
        found.append(_Reading(OrderedTensor(source, order), None, start))
    is_bare = norm.gain is None and norm.bias is None
    if rank > 2 and (is_grouped or is_bare) and axes - {1} == set(range(2, rank)):
        groups = 1 if 1 in axes else groups or shape[1]
        found.insert(source not in carried, _Reading(in_order(source), groups, start))
        if (
            is_bare
            and groups
            and groups == shape[1]
            and (whole := _before_grouping(norm, unfoldable))
        ):
            found.insert(0, whole)
    yield from found


def _before_grouping(norm: Norm, unfoldable: Container[ir.Operation]) -> _Reading | None:
    """Exporters write a group norm as an instance norm between two reshapes."""
    grouping, ops = producer(norm.mean.source), [norm.last]
    while (back := only_user(ops[-1].result)) and back.block == norm.last.block:
        if back in unfoldable:
            break
        ops.append(back)
        if stem_of(back) not in CASTS:
            break
    if grouping is None or not all(stem_of(op).lower() in _RESHAPES for op in (grouping, ops[-1])):
        return None
    source, (batch, groups, *_) = grouping.operands[0], declared(grouping.result)[0] or [0, 0]
    shape, result = declared(source)[0] or [], declared(ops[-1].result)
    if len(shape) < 3 or not (shape[1] and groups) or shape[1] % groups or shape != result[0]:
        return None
    # Where sizes are dynamic, the reshapes must be seen to keep the batch and restore the rest.
    listed, sizes = contents(grouping.operands[1]), producer(ops[-1].operands[1])
    keeps_batch = batch == shape[0] and (batch or None not in shape[1:] or (listed or [1])[0] == 0)
    is_own = sizes and name_of(sizes) == "onnx.Shape" and sizes.operands[0] == source
    if grouping in unfoldable or not (keeps_batch and (shape.count(None) < 2 or is_own)):
        return None
    return _Reading(in_order(source), groups, Chain(ops[-1].result, ops=tuple(ops)), (grouping,))


def _group(
    norm: Norm,
    reading: _Reading,
    carried: Container[ir.Value],
    unfoldable: Container[ir.Operation],
    target: Target,
) -> Group[Normalization]:
    source, groups, start, before = reading
    if (cast := producer(source.value)) and widens(cast):
        source, before = replace(source, value=cast.operands[0]), (*before, cast)
    sizes, element = sizes_of(source.value), declared(source.value)[1]
    require(sizes and 0 not in sizes and element in REALS and declared(start.end)[1] in REALS)
    batch, channels, *_ = shape = tuple(logical(sizes or (), source.order))
    require(isinstance(channels, int) and not channels % (groups or 1))
    assert target.kernels and isinstance(channels, int)
    require(not provably(product(shape) < target.kernels.smallest_dispatch))
    require(shapes_agree(sizes, declared(start.end)[0]))
    first = norm.mean.ops[0] if norm.mean.ops else norm.last
    op = next((op for op in norm.mean.ops if "mean" in name_of(op).lower()), first)
    before = (*(other for other in dict.fromkeys(norm.mean.ops) if other != op), *before)
    group: Group[Any] = Group(op, None, Rules(), (source,), (source,), (), before)
    folded = fold_permutes(group, unfoldable).operands[0]
    is_last = groups is None or folded.value in carried or folded.order == channels_last(len(shape))
    terms = IrTerms(shape, source.order, group.rules, takes_tensors=is_last, moves=groups is None)
    read = terms.vector if groups else lambda value: terms.term(plain_argument(value))
    affine = (Scale, norm.gain), (Add, norm.bias)
    start = start._replace(steps=tuple(kind(read(v)) for kind, v in affine if v is not None))
    described = Normalization(
        batch, channels, (), groups, norm.is_centred, norm.epsilon, Element(element), is_last
    )
    group = followed(replace(group, description=described), start, Chains(terms, unfoldable))
    described = replace(group.description, batch=terms.shape[0], lengths=terms.shape[2:])
    group = replace(group, description=described)
    return fold_permutes(group, unfoldable) if groups else with_source_in_rows(group, unfoldable)
