"""The kernel for an average's gradient that fills a stretch of the row with each quotient."""

from dataclasses import dataclass
from typing import Self

from .plan import KernelPlan, Setting


@dataclass(frozen=True)
class GradientFillPlan(KernelPlan):
    """The grid counts the result's rows."""

    name = "gradient-fill"
    alias = "fills"
    reason = "each window's part of the gradient fills a stretch of the row"

    @classmethod
    def attempt(cls, setting: Setting) -> Self | None:
        pooling = setting.pooling
        if not (pooling.is_backward and setting.channels == 1 and pooling.axes[-1].tiles):
            return None
        reading = setting.reading(pooling.gathering_axes[:-1])
        return cls(setting.problem, setting.work(setting.result_extents[:-1]), reading)
