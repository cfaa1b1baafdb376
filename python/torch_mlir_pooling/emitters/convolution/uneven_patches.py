"""Spotting the patches that Winograd's transforms would spoil.

They spread the rounding error of a patch's largest value over all its windows, and a NaN too. So a
patch is *uneven* unless all of it is zero, or each window holds a few values near the largest.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import arith, vector
from torch_mlir.dialects import math as math_ops

from ...ops.elements import Element
from ...ops.sizes import Shape, Size, all_of
from ...planner.convolution.staged import pitches_of
from ...planner.convolution.transforms import POINTS, RESULTS, TAPS
from ...planner.convolution.winograd import WinogradPlan
from ..arithmetic import constant, type_of
from ..control import State
from ..indexing import let, truth
from ..kernels.memory import Buffer
from .boxes import Box, each_point, offset_of
from .tiles import RegisterTile
from .transforms import Point, transform

_IS = arith.CmpFPredicate
# A value counts for at most this share of the largest, and a window needs so many such counts.
_SHARE = 1 / 8
_COUNTS = {1: 1.5, 2: 3.0}
# Beyond this, the transformed values could overflow.
_LARGEST = 2.0**80


def measure_slots(
    plan: WinogradPlan, box: Box, staged: Buffer, gains: Buffer, sizes: Buffer
) -> None:
    """A slot's size is the sum of its channels' magnitudes, each weighted by its gain."""
    lanes = min(plan.tile.lanes, 1 << plan.channels.bit_length() - 1)
    pitches = pitches_of([axis.most_slots for axis in plan.axes], 1)
    whole = plan.channels // lanes

    def slot(point: Shape) -> None:
        number = let(offset_of(point, pitches))
        values = staged + number * plan.channels

        def add(start: Size, state: State) -> State:
            magnitudes = math_ops.absf((values + start).load(lanes))
            return [vector.fma(magnitudes, (gains + start).load(lanes), state[0])]

        zero = [constant(0, Element.F32, lanes)]
        state = RegisterTile(plan.tile).unrolling(whole, zero, lambda n, s: add(n * lanes, s))
        (total,) = add(plan.channels - lanes, state) if plan.channels % lanes else state
        any_order = arith.FastMathFlags.reassoc
        size = vector.reduction(type_of(Element.F32), "add", total, fastmath=any_order)
        (sizes + number).store(size)

    each_point([let(axis.slots(n)) for axis, n in zip(plan.axes, box.counts, strict=True)], slot)


def is_uneven(plan: WinogradPlan, sizes: Buffer, results: Sequence[Size]) -> ir.Value:
    """`sizes` starts at the patch, which has so many `results` on each axis, or more."""
    pitches = pitches_of([axis.most_slots for axis in plan.axes], 1)
    steps, rank = [pitches[n] for n in plan.patched], len(plan.patched)
    points = itertools.product(range(POINTS), repeat=rank)
    found = {point: (sizes + offset_of(point, steps)).load() for point in points}

    def picking(wins: Any) -> Callable[[ir.Value, ir.Value], ir.Value]:
        """The second value wins if either is NaN."""
        return lambda first, second: arith.select(arith.cmpf(wins, first, second), first, second)

    largest = _in_pairs(picking(_IS.OGT), list(found.values()))
    level = arith.mulf(largest, constant(_SHARE, Element.F32))
    needed = arith.mulf(level, constant(_COUNTS[rank], Element.F32))
    faults = [arith.cmpf(_IS.UGT, largest, constant(_LARGEST, Element.F32))]

    def judge(window: Point, count: ir.Value) -> None:
        exists = all_of(*(n == 0 or n < most for n, most in zip(window, results, strict=True)))
        faults.append(arith.andi(truth(exists), arith.cmpf(_IS.ULT, count, needed)))

    sums = tuple(tuple(float(0 <= n - at < TAPS) for n in range(POINTS)) for at in range(RESULTS))
    transform([sums], rank, Element.F32, lambda at: picking(_IS.OLT)(level, found[at]), judge)
    return _in_pairs(arith.ori, faults)


def _in_pairs(
    combine: Callable[[ir.Value, ir.Value], ir.Value], values: list[ir.Value]
) -> ir.Value:
    half = len(values) // 2
    parts = values[:half], values[half:]
    return combine(*(_in_pairs(combine, part) for part in parts)) if half else values[0]
