"""The kernel that computes one result element at a time, and is right for any window."""

from dataclasses import dataclass
from typing import Self

from .plan import KernelPlan, LoadPlan, PlanningContext


@dataclass(frozen=True)
class ScalarPlan(KernelPlan):
    """The grid counts the windows, and then the channels."""

    name = "scalar"
    reason = "no vector kernel applies"

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self:
        work = context.work((*context.result_extents, context.channels))
        return cls(context.problem, work, LoadPlan(lanes=1))
