"""The kernel that pools one window at a time, over a block of contiguous channels."""

from dataclasses import dataclass
from typing import Self

from ...description.sizes import ceil_div
from .plan import KernelPlan, Setting


@dataclass(frozen=True)
class ChannelsLastPlan(KernelPlan):
    """The grid counts the windows, and then the blocks of `block` channels."""

    name = "channels-last"
    alias = "channels"
    reason = "the channels are contiguous"

    block: int

    @classmethod
    def attempt(cls, setting: Setting) -> Self | None:
        if setting.channels == 1:
            return None
        block = setting.lanes * setting.registers
        work = setting.work((*setting.result_extents, ceil_div(setting.channels, block)))
        return cls(setting.problem, work, setting.reading(setting.pooling.gathering_axes), block)
