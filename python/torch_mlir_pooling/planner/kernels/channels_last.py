"""The kernel that pools one window at a time, over a block of contiguous channels."""

from dataclasses import dataclass
from typing import Self

from ...ops.sizes import ceil_div
from .plan import KernelPlan, PlanningContext


@dataclass(frozen=True)
class ChannelsLastPlan(KernelPlan):
    """The grid counts the windows, and then the blocks of `block` channels."""

    name = "channels-last"
    reason = "the channels are contiguous"

    block: int

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        if context.channels == 1:
            return None
        block = context.lanes * context.registers
        work = context.work((*context.result_extents, ceil_div(context.channels, block)))
        return cls(context.problem, work, context.load_plan(context.pooling.gathering_axes), block)
