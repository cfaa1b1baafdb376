"""The kernel that pools each source row once, and keeps it for all the windows that hold it."""

from dataclasses import dataclass, replace
from typing import Self

from ...ops.pooling import most_taps
from ...ops.sizes import Shape, Size, ceil_div, provably
from .blocks import Block, plan_block
from .chunks import Chunking, plan_chunks
from .plan import KernelPlan, PlanningContext
from .row_shuffle import RowShufflePlan


@dataclass(frozen=True)
class ChannelGroups:
    """With channels last, the rows are pooled for one group of `channels` at a time."""

    channels: int
    # Along the row.
    block: Block


@dataclass(frozen=True)
class RowCachePlan(KernelPlan):
    """The grid counts any groups of channels, the result's outer axes, and blocks of its rows."""

    name = "row-cache"
    reason = "many windows share each source row, which is pooled once"
    spans_windows = True

    along_row: Chunking | ChannelGroups
    block: Block
    # The scratch holds the source rows of `band` blocks, in `pitch` elements each.
    band: int
    pitch: Size

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        pooling, tuning = context.pooling, context.tuning
        axes = pooling.gathering_axes
        if len(axes) < 2 or pooling.has_indices or pooling.axes[-2].dilation != 1:
            return None
        block, load_plan = plan_block(axes[-2], tuning), context.load_plan(axes[:-2])
        along_row = plan_chunks(context) if context.channels == 1 else _channel_groups(context)
        if block is None or along_row is None:
            return None
        groups: Shape = ()
        if isinstance(along_row, Chunking):
            pitch = along_row.chunks * (along_row.block + -along_row.block % context.lanes)
        else:
            groups = (ceil_div(context.channels, along_row.channels),)
            count = len(along_row.block.windows)
            pitch = ceil_div(axes[-1].outputs, count) * count * along_row.channels
            load_plan = replace(load_plan, ahead=axes[-1].length * context.channels)
        row_bytes = pitch * context.lane_bytes
        # Two bands both pool the rows where they meet, so a band is never very low.
        rows = tuning.cache_bytes // row_bytes if isinstance(row_bytes, int) else 0
        rows = max(rows, tuning.line_spans * (block.reach - block.advance))
        blocks = ceil_div(axes[-2].outputs, len(block.windows))
        band = max((rows - block.reach) // block.advance + 1, 1)
        band = min(band, blocks) if isinstance(blocks, int) else band
        scratch_bytes = ((band - 1) * block.advance + block.reach) * row_bytes
        grid = (*groups, *context.result_extents[:-2], blocks)
        work = context.work(grid, scratch_bytes, len(block.windows))
        return cls(context.problem, work, load_plan, along_row, block, band, pitch)

    @classmethod
    def pays_for(cls, context: PlanningContext) -> bool:
        axes, is_backward = context.pooling.axes, context.pooling.is_backward
        if len(axes) < 2 or not RowShufflePlan.pays_for(context):
            return False
        # A max pays to order the bits of each row that it reads again.
        is_dense = axes[-2].is_dense and axes[-2].overlaps
        rows = most_taps(axes[:-1]) * (2 if context.is_max and is_dense else 1)
        rereads_many = rows > context.tuning.uncached_rows
        if context.channels != 1:
            return is_dense and rereads_many and not is_backward
        return is_backward or (
            rereads_many and (is_dense or (context.is_max and axes[-2].overlaps))
        )


def _channel_groups(context: PlanningContext) -> ChannelGroups | None:
    pooling, tuning = context.pooling, context.tuning
    channels = max(tuning.channel_group_bytes // context.lane_bytes, context.lanes)
    if pooling.axes[-1].dilation != 1 or not provably(context.channels >= channels):
        return None
    block = plan_block(pooling.gathering_axes[-1], tuning)
    return None if block is None else ChannelGroups(channels, block)
