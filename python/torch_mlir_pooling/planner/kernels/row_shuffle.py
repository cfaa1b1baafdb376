"""The kernel that combines a window's rows in registers, and then shuffles along the row."""

import math
from dataclasses import dataclass
from typing import Self

from .chunks import Chunking, plan_chunks
from .plan import KernelPlan, PlanningContext


@dataclass(frozen=True)
class RowShufflePlan(KernelPlan):
    """The grid counts the result's rows, and then the chunks of one."""

    name = "row-shuffle"
    reason = "a few registers hold the windows of a block of the row"
    spans_windows = True

    chunking: Chunking

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        chunking = plan_chunks(context)
        if chunking is None:
            return None
        work = context.work((*context.result_extents[:-1], chunking.chunks), block=chunking.block)
        load_plan = context.load_plan(context.pooling.gathering_axes[:-1])
        return cls(context.problem, work, load_plan, chunking)

    @classmethod
    def pays_for(cls, context: PlanningContext) -> bool:
        # Shuffles cost by the lane loaded, and the kernels for long windows by the window.
        row = context.pooling.axes[-1]
        is_long = (row.most_taps or math.inf) >= context.lanes
        return not (context.is_plain and is_long and not row.overlaps and row.dilation == 1)
