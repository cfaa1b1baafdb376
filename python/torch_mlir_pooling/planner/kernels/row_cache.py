"""The kernel that pools each source row once, and keeps it for all the windows that hold it."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from ...description.axes import Axis, Period
from ...description.pooling import most_taps
from ...description.sizes import ceil_div
from ...targets.kernel_tuning import KernelTuning
from .chunks import Chunking, plan_chunks
from .plan import KernelPlan, Setting
from .row_shuffle import RowShufflePlan


class Window(NamedTuple):
    """The cached rows from `first` to `stop`.

    Neighbouring windows have the same `pivot`. They share the running results that lead from it
    back to `first` and on to `stop`, so a window of any height costs about three combinations.
    """

    first: int
    pivot: int
    stop: int


@dataclass(frozen=True)
class Block:
    """Result rows that are computed together. All blocks are alike.

    Block n reads `height` source rows from `origin + n * advance` on. Its windows count from there.
    """

    origin: int
    advance: int
    height: int
    windows: tuple[Window, ...]


@dataclass(frozen=True)
class RowCachePlan(KernelPlan):
    """The grid counts the result's outer axes, and then blocks of its rows."""

    name = "row-cache"
    alias = "bands"
    reason = "many windows share each source row, which is pooled once"

    chunking: Chunking
    block: Block
    # The scratch holds the source rows of this many blocks.
    band: int
    # The elements that a chunk takes in a cached row: its results, in whole registers.
    chunk_room: int

    @classmethod
    def attempt(cls, setting: Setting) -> Self | None:
        axes, tuning = setting.pooling.gathering_axes, setting.tuning
        if len(axes) < 2 or setting.pooling.has_indices or setting.pooling.axes[-2].dilation != 1:
            return None
        block, chunking = plan_block(axes[-2], tuning), plan_chunks(setting)
        if block is None or chunking is None:
            return None
        room = chunking.block + -chunking.block % setting.lanes
        row_bytes = chunking.chunks * room * setting.lane_bytes
        # Two bands both pool the rows where they meet, so a band is never very low.
        rows = tuning.cache_bytes // row_bytes if isinstance(row_bytes, int) else 0
        rows = max(rows, tuning.line_spans * (block.height - block.advance))
        band = max((rows - block.height) // block.advance + 1, 1)
        grid = (*setting.result_extents[:-2], ceil_div(axes[-2].outputs, len(block.windows)))
        band = min(band, grid[-1]) if isinstance(grid[-1], int) else band
        scratch_bytes = ((band - 1) * block.advance + block.height) * row_bytes
        work = setting.work(grid, scratch_bytes, len(block.windows))
        return cls(setting.problem, work, setting.reading(axes[:-2]), chunking, block, band, room)

    @classmethod
    def pays(cls, setting: Setting) -> bool:
        axes = setting.pooling.axes
        if len(axes) < 2 or not RowShufflePlan.pays(setting):
            return False
        # A max pays to order the bits of each row that it reads again.
        rows = most_taps(axes[:-1]) * (2 if setting.is_max and axes[-2].is_dense else 1)
        is_shared = axes[-2].overlaps and (axes[-2].is_dense or setting.is_max)
        return setting.pooling.is_backward or (is_shared and rows > setting.tuning.uncached_rows)


def plan_block(axis: Axis, tuning: KernelTuning) -> Block | None:
    """The cheapest block of windows that repeats along the axis, if a small one does."""
    period, length, outputs = axis.period, axis.length, axis.outputs
    if period is None and isinstance(length, int) and isinstance(outputs, int) and not axis.sliding:
        repeats = math.gcd(length, outputs) or 1
        period = Period(outputs // repeats, length // repeats)
    taps = axis.most_taps or math.inf
    if period is None or 0 in period or max(taps, *period) > tuning.block_rows:
        return None
    rows = outputs if isinstance(outputs, int) else tuning.typical_row

    def cost(count: int) -> float:
        return -(-rows // count) * (taps + tuning.chunk_overhead + 2 * count)

    longest = max(period.outputs, min(int(taps) + 1, tuning.block_rows // 2), tuning.group_taps)
    count = min(range(period.outputs, longest + 1, period.outputs), key=cost)
    positions = [axis.positions(output) for output in range(count)]
    origin = min((found[0] for found in positions if found), default=0)
    windows, pivot = [], 0
    for found in positions:
        first, stop = (found[0] - origin, found[-1] + 1 - origin) if found else (pivot, pivot)
        pivot = pivot if first < pivot else stop
        windows.append(Window(first, pivot, stop))
    height = max(window.stop for window in windows)
    return Block(origin, count // period.outputs * period.inputs, height, tuple(windows))
