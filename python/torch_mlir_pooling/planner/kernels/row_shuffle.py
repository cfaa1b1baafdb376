"""The kernel that combines a window's rows in registers, and then shuffles along the row."""

import math
from dataclasses import dataclass
from typing import Self

from .chunks import Chunking, plan_chunks
from .plan import KernelPlan, Setting


@dataclass(frozen=True)
class RowShufflePlan(KernelPlan):
    """The grid counts the result's rows, and then the chunks of one."""

    name = "row-shuffle"
    alias = "rows"
    reason = "a few registers hold the windows of a block of the row"
    spans_windows = True

    chunking: Chunking

    @classmethod
    def attempt(cls, setting: Setting) -> Self | None:
        chunking = plan_chunks(setting)
        if chunking is None:
            return None
        work = setting.work((*setting.result_extents[:-1], chunking.chunks), block=chunking.block)
        reading = setting.reading(setting.pooling.gathering_axes[:-1])
        return cls(setting.problem, work, reading, chunking)

    @classmethod
    def pays(cls, setting: Setting) -> bool:
        # Shuffles cost by the lane loaded, and the kernels for long windows by the window.
        row = setting.pooling.axes[-1]
        is_long = (row.most_taps or math.inf) >= setting.lanes
        return not (setting.is_plain and is_long and not row.overlaps and row.dilation == 1)
