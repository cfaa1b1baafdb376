"""The kernel for an average's gradient that fills a stretch of the row with each quotient."""

from dataclasses import dataclass
from typing import Self

from .plan import KernelPlan, PlanningContext


@dataclass(frozen=True)
class GradientFillPlan(KernelPlan):
    """The grid counts the result's rows."""

    name = "gradient-fill"
    reason = "each window's part of the gradient fills a stretch of the row"

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        pooling = context.pooling
        if not (pooling.is_backward and context.channels == 1 and pooling.axes[-1].tiles):
            return None
        load_plan = context.load_plan(pooling.gathering_axes[:-1])
        return cls(context.problem, context.work(context.result_extents[:-1]), load_plan)
