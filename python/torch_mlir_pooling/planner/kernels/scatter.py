"""The kernel that sends each value to the position that its index names."""

from dataclasses import dataclass
from typing import Self

from ...description.pooling import Scatter
from ...description.sizes import ceil_div, minimum
from .plan import KernelPlan, Setting


@dataclass(frozen=True)
class ScatterPlan(KernelPlan):
    """The grid counts blocks of `block` channels, since one thread must make a channel's sums."""

    name = alias = "scatter"
    reason = "the indices may point anywhere"

    unpools: bool
    block: int
    # A half type is too coarse for a sum, so a block's sums are made in scratch and rounded once.
    sums_in_scratch: bool
    # The result is zeroed about this many elements at a time.
    zeroed_lanes: int

    @classmethod
    def attempt(cls, setting: Setting) -> Self:
        pooling, tuning = setting.pooling, setting.tuning
        unpools = isinstance(pooling.operation, Scatter) and pooling.operation.unpool
        # Two threads never write to the same cache line.
        block = 1 if setting.channels == 1 else tuning.cache_line_bytes * 8 // pooling.element.bits
        in_scratch = pooling.accumulator is not pooling.element and not unpools
        sums = pooling.lengths[0] * minimum(block, setting.channels)
        scratch_bytes = sums * setting.lane_bytes if in_scratch else 0
        work = setting.work((ceil_div(setting.channels, block),), scratch_bytes)
        zeroed = setting.lanes * tuning.registers
        return cls(setting.problem, work, setting.reading(()), unpools, block, in_scratch, zeroed)
