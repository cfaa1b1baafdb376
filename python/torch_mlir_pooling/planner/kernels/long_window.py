"""The kernel that reads each window's rows as whole vectors, and combines the lanes last."""

from dataclasses import dataclass
from typing import Self

from .plan import KernelPlan, PlanningContext, power_of_two_from


@dataclass(frozen=True)
class LongWindowPlan(KernelPlan):
    """The grid counts the results. A row of a window is loads of `bulk` lanes, then of `tail`."""

    name = "long-window"
    reason = "each window's rows are contiguous, and read as whole vectors"

    # Zero if one load of `tail` lanes holds any row.
    bulk: int
    tail: int
    # Whether each load of bytes is added up at once, for which processors have an instruction.
    sums_bytes: bool

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        pooling, tuning = context.pooling, context.tuning
        *outer, axis = pooling.axes
        if not context.is_plain or context.channels != 1 or axis.dilation != 1:
            return None
        most, bulk, tail = axis.most_taps, context.lanes * tuning.accumulators, context.lanes
        is_long = axis.covers or (most or 0) > tuning.byte_sum_lanes[1] // 2
        sums_bytes = pooling.zero_point is not None and is_long
        if sums_bytes:
            bulk, tail = tuning.byte_sum_lanes
        if most is not None and most <= bulk:
            bulk, tail = 0, max(tail, power_of_two_from(most))
        work = context.work(context.result_extents)
        return cls(context.problem, work, context.load_plan(outer), bulk, tail, sums_bytes)
