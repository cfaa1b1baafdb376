"""The pads, rolls, slices and windows between two kernels, as one copy of rows by a table."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from ...emitters.linalg.tensors import channels_last, logical
from ...ops.elements import Element
from ...ops.epilogue import REALS
from ...ops.pointwise import Part, Pointwise
from ...ops.rules import INT32_MAX, Rules
from ...ops.strided import Strided
from ...planner.pointwise import MOST_PARTS
from ..groups import Group, OrderedTensor
from ..mlir.torch_values import declared, name_of, users
from ..mlir.traversal import find_ops
from .chains import Chain, Chains, followed
from .pads import read_pad
from .terms import IrTerms
from .views import concatenation, is_view, viewed

# The number of the table among its group's.
ROWS = -1
# The table of shorter rows would be a large part of what is read, and of the file.
_SHORTEST_ROW = 16


class _Rows(NamedTuple):
    """A tensor as rows of `source`. Its last size is so many rows as the table's last says."""

    source: ir.Value
    table: NDArray[Any]
    op: ir.Operation | None = None
    operands: Sequence[ir.Value] = ()


def row_groups(
    root: ir.Operation,
    groups: Sequence[Group[Any]],
    carried: Container[ir.Value],
    unfoldable: Iterable[Any],
) -> Iterator[Group[Pointwise]]:
    """Of the ops that the groups leave. Beside an op of its own, IREE can fuse a move instead."""
    claimed = {op for group in groups for op in (group.op, *group.before, *group.after)}
    claimed.update(unfoldable)
    made = {r.value for group in groups for r in group.results if r.value not in carried}
    read = {operand.value for group in groups for operand in group.operands}
    known: dict[ir.Value, _Rows] = {}
    for op in find_ops(root, lambda op: op.name.startswith("torch.")):
        for value in () if op in claimed else op.results:
            if (rows := _moved(value, known, made)) is None:
                continue
            known[value] = rows
            is_last = value in read or not all(map(_may_move, users(value)))
            group = _group(value, known, claimed) if is_last and len(op.results) == 1 else None
            if group and (value in read or group.description.epilogue):
                claimed.update(group.after)
                made.add(group.results[0].value)
                yield group


def _may_move(op: ir.Operation) -> bool:
    return is_view(op) or bool(read_pad(op)) or name_of(op).endswith(("Concat", "ListConstruct"))


def _static(value: ir.Value) -> list[int] | None:
    shape: Any = declared(value)[0]
    return shape if shape and len(shape) > 1 and all(shape) else None


def _moved(value: ir.Value, known: dict[ir.Value, _Rows], made: set[ir.Value]) -> _Rows | None:
    op = value.owner.operation
    joined, axis = concatenation(op)
    pad = read_pad(op)
    if not (axis is not None or pad or is_view(op)) or not (shape := _static(value)):
        return None
    operands = joined or [op.operands[0]]
    found = [known.get(x) or (_whole(x) if x in made else None) for x in operands]
    parts = [rows for rows in found if rows and found[0] and rows.source == found[0].source]
    if len(parts) < len(operands):
        return None
    table, width = parts[0].table, (_static(parts[0].source) or [1])[-1]
    if shape[-1] % width:
        return None
    if axis is not None:
        table = np.concatenate([part.table for part in parts], axis)
    elif pad and pad.value == 0 and pad.widths[-1] == (0, 0):
        table = np.pad(table, pad.widths, constant_values=-1)
    elif not pad and (view := viewed(Strided.dense(_static(operands[0]) or ()), value)):
        points: Any = np.ix_(*map(np.arange, shape[:-1]), np.arange(0, shape[-1], width))
        places = np.zeros((*shape[:-1], shape[-1] // width), np.int64) + cast(Any, view.at(*points))
        if view.last_stride != 1 or (places % width).any():
            return None
        table = table.ravel()[places // width]
    else:
        return None
    is_whole = table.shape == (*shape[:-1], shape[-1] // width)
    return _Rows(parts[0].source, table, op, operands) if is_whole else None


def _whole(source: ir.Value) -> _Rows | None:
    *leading, width = _static(source) or [0]
    if width < _SHORTEST_ROW or declared(source)[1] not in REALS or math.prod(leading) > INT32_MAX:
        return None
    return _Rows(source, np.arange(math.prod(leading), dtype=np.int32).reshape(*leading, 1))


def _group(
    value: ir.Value, known: dict[ir.Value, _Rows], claimed: Container[ir.Operation]
) -> Group[Pointwise] | None:
    source, table, op, _ = known[value]
    count, flat = table.shape[-1], np.ascontiguousarray(table).ravel()
    if op is None or count > MOST_PARTS or (flat == np.arange(flat.size)).all():
        return None
    passed = {value: op}
    waiting = [value]
    for later in waiting:
        earlier = [v for v in known[later].operands if v in known and v not in passed]
        passed |= {v: v.owner.operation for v in earlier}
        waiting += earlier
    order, element = channels_last(table.ndim), Element(declared(value)[1])
    batch, channels, *lengths = shape = tuple(logical(_static(value) or (), order))
    parts = (Part(channels // count, element),) * count
    sources = (OrderedTensor(source, channels_last(len(_static(source) or ()))),) * count
    described, before = Pointwise(batch, tuple(lengths), parts, gathers=True), list(passed.values())
    group = Group(op, described, Rules(), sources, sources, (), tuple(dict.fromkeys(before[1:])))
    chains = Chains(IrTerms(shape, order, group.rules), claimed)
    group = followed(group, Chain(value), chains, element)
    return replace(group, tables={**group.tables, ROWS: flat})
