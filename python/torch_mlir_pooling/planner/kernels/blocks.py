"""Neighbouring windows that share their work, on an axis whose taps are whole registers."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from ...ops.axes import Axis, Period
from ..targets.kernel_tuning import KernelTuning


class Window(NamedTuple):
    """The taps from `first` to `stop`.

    Neighbouring windows have the same `pivot`. They share the running results that lead from it
    back to `first` and on to `stop`, so a window of any length costs about three combinations.
    """

    first: int
    pivot: int
    stop: int


@dataclass(frozen=True)
class Block:
    """Windows that are computed together. All the blocks of an axis are alike.

    Block n reads `reach` positions from `origin + n * advance` on. Its windows count from there.
    """

    origin: int
    advance: int
    reach: int
    windows: tuple[Window, ...]


def plan_block(axis: Axis, tuning: KernelTuning) -> Block | None:
    """The cheapest block that repeats along the axis, if a small one does. No dilation is taken."""
    period, length, outputs = axis.period, axis.length, axis.outputs
    if period is None and isinstance(length, int) and isinstance(outputs, int) and not axis.sliding:
        repeats = math.gcd(length, outputs) or 1
        period = Period(outputs // repeats, length // repeats)
    taps = axis.most_taps or math.inf
    if period is None or 0 in period or max(taps, *period) > tuning.block_taps:
        return None
    total = outputs if isinstance(outputs, int) else tuning.typical_row

    def cost(count: int) -> float:
        return -(-total // count) * (taps + tuning.chunk_overhead + 2 * count)

    longest = max(period.outputs, min(int(taps) + 1, tuning.block_taps // 2), tuning.group_taps)
    count = min(range(period.outputs, longest + 1, period.outputs), key=cost)
    positions = [axis.positions(output) for output in range(count)]
    origin = min((found[0] for found in positions if found), default=0)
    windows, pivot = [], 0
    for found in positions:
        first, stop = (found[0] - origin, found[-1] + 1 - origin) if found else (pivot, pivot)
        pivot = pivot if first < pivot else stop
        windows.append(Window(first, pivot, stop))
    reach = max(window.stop for window in windows)
    return Block(origin, count // period.outputs * period.inputs, reach, tuple(windows))
