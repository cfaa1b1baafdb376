"""The kernel that computes one result element at a time, and is right for any window."""

from dataclasses import dataclass
from typing import Self

from .plan import KernelPlan, Reading, Setting


@dataclass(frozen=True)
class ScalarPlan(KernelPlan):
    """The grid counts the windows, and then the channels."""

    name = alias = "scalar"
    reason = "no vector kernel applies"

    @classmethod
    def attempt(cls, setting: Setting) -> Self:
        work = setting.work((*setting.result_extents, setting.channels))
        return cls(setting.problem, work, Reading(lanes=1))
