"""How two elements, or two boxes, compare. The kernels and the linalg share this."""

from collections.abc import Sequence
from typing import NamedTuple

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.selection import Corners, Ranking, Suppression
from ..arithmetic import constant, equals, greater, is_nan, lanes_of, type_of


def long(number: int) -> ir.Value:
    return constant(number, Element.I64)


def sort_key(value: ir.Value, ranking: Ranking) -> ir.Value:
    """An unsigned i64, of no more bits than the element, that grows in the ranking's order."""
    element = ranking.element
    kind, sign = ir.IntegerType.get_signless(element.bits), 1 << element.bits - 1
    key = arith.bitcast(kind, value) if element.is_float else value
    key = key if element.bits == 64 else arith.extui(type_of(Element.I64), key)
    if element.is_float:
        size = arith.andi(key, long(sign - 1))
        above, below = arith.addi(size, long(sign)), arith.subi(long(sign), size)
        key = arith.select(equals(size, key), above, below)
        key = arith.select(is_nan(value), long(2 * sign - 1), key)
    elif element is not Element.U8:
        key = arith.xori(key, long(sign))
    return arith.xori(key, long(2 * sign - 1)) if ranking.descending else key


class Box(NamedTuple):
    """Scalars, or vectors with a box to a lane."""

    left: ir.Value
    top: ir.Value
    right: ir.Value
    bottom: ir.Value
    area: ir.Value


def box_of(numbers: Sequence[ir.Value], suppression: Suppression) -> Box:
    element, ends = suppression.element, []
    for first, second in zip(numbers[:2], numbers[2:], strict=True):
        if suppression.corners is Corners.CENTRE_AND_SIZE:
            half = arith.mulf(second, constant(0.5, element))
            first, second = arith.subf(first, half), arith.addf(first, half)
        elif suppression.corners is Corners.ANY_DIAGONAL:
            swaps = greater(first, second, element)
            first, second = arith.select(swaps, second, first), arith.select(swaps, first, second)
        ends.append((first, second))
    (left, right), (top, bottom) = ends
    return Box(left, top, right, bottom, _area(arith.subf(right, left), arith.subf(bottom, top)))


def overlaps(first: Box, second: Box, limit: ir.Value, element: Element) -> ir.Value:
    """Whether the intersection over union is over the limit. It is not if an area is NaN."""

    def pick(left: ir.Value, right: ir.Value, larger: bool) -> ir.Value:
        wins = greater(left, right, element) if larger else greater(right, left, element)
        return arith.select(wins, left, right)

    def shared(axis: int) -> ir.Value:
        end = pick(first[axis + 2], second[axis + 2], False)
        start = pick(first[axis], second[axis], True)
        return pick(arith.subf(end, start), constant(0, element, lanes_of(end)), True)

    both = _area(shared(0), shared(1))
    either = arith.subf(arith.addf(first.area, second.area), both)
    return greater(arith.divf(both, either), limit, element)


def _area(width: ir.Value, height: ir.Value) -> ir.Value:
    return arith.mulf(width, height)
