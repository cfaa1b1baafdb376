"""The kernel that pools each source row once, and keeps it for all the windows that hold it."""

from dataclasses import dataclass
from typing import Self

from ...description.pooling import most_taps
from .chunks import Chunking, plan_chunks
from .plan import KernelPlan, Setting, power_of_two_from
from .row_shuffle import RowShufflePlan


@dataclass(frozen=True)
class RowCachePlan(KernelPlan):
    """The grid counts the result's rows. The scratch is a ring of `slots` pooled rows."""

    name = "row-cache"
    alias = "bands"
    reason = "many windows share each source row, which is pooled once"

    chunking: Chunking
    slots: int
    # The elements that a chunk takes in a slot: its block, in whole registers.
    chunk_room: int
    unrolls_slots: bool

    @classmethod
    def attempt(cls, setting: Setting) -> Self | None:
        axes = setting.pooling.gathering_axes
        if len(axes) < 2 or setting.pooling.has_indices or axes[-2].dilation != 1:
            return None
        rows, chunking = axes[-2].most_taps, plan_chunks(setting)
        if rows is None or chunking is None:
            return None
        # Padding can make a window far taller than the input.
        height = axes[-2].length
        slots = power_of_two_from(min(rows, height) if isinstance(height, int) else rows)
        if slots > setting.tuning.cached_rows:
            return None
        room = chunking.block + -chunking.block % setting.lanes
        scratch_bytes = slots * chunking.chunks * room * setting.lane_bytes
        work = setting.work(setting.result_extents[:-1], scratch_bytes)
        unrolls = setting.reading(axes[-2:-1]).unrolled
        return cls(
            setting.problem, work, setting.reading(axes[:-2]), chunking, slots, room, unrolls
        )

    @classmethod
    def pays(cls, setting: Setting) -> bool:
        axes = setting.pooling.axes
        if len(axes) < 2 or not RowShufflePlan.pays(setting):
            return False
        is_shared = axes[-2].is_dense and axes[-2].overlaps
        rereads_many = is_shared and most_taps(axes[:-1]) > setting.tuning.uncached_rows
        return setting.pooling.is_backward or rereads_many
