"""The GPU's kernel for long windows that do not overlap, such as global ones."""

import math
from dataclasses import dataclass
from typing import Self

from ...ops.sizes import Size, ceil_div, provably
from ..kernels.plan import power_of_two_from
from ..kernels.problem import Problem
from ..targets.gpu_tuning import GpuTuning
from .pools import PoolPlan, taps_along, window_taps

# So many threads load together, and so many neighbouring floats are the least that memory sends.
_WARP, _SECTOR = 32, 8


@dataclass(frozen=True)
class TeamsPlan(PoolPlan):
    """A `team` of threads strides through each window. Each loads `unrolled` taps at a time."""

    name = "teams"
    reason = "a team of threads shares each long window"

    team: int
    unrolled: int

    @classmethod
    def attempt(cls, problem: Problem, tuning: GpuTuning) -> Self | None:
        pooling = problem.pooling
        if pooling.is_backward or pooling.is_fractional:
            return None
        taps, each = window_taps(pooling.axes), tuning.taps_per_member
        largest = cls.threads
        if problem.channels != 1 and not provably(problem.channels < _SECTOR):
            largest //= _SECTOR
        if taps == math.inf:
            are_few = provably(pooling.batch[0] * cls.threads <= tuning.fewest_threads * 4)
            return cls(problem, tuning, largest if are_few else _WARP, 4)
        team = min(max(power_of_two_from(math.ceil(taps / each)), 4), largest)
        return cls(problem, tuning, team, math.ceil(taps / team / math.ceil(taps / team / each)))

    @property
    def pays(self) -> bool:
        axes, tuning = self.axes, self.tuning
        taps = window_taps(axes)
        if taps == math.inf:
            return any(axis.covers and taps_along(axis) is None for axis in axes)
        are_few = provably(self.result_count < tuning.fewest_threads)
        if any(axis.overlaps for axis in axes):
            return are_few and taps > tuning.most_unrolled_loads
        if self.problem.channels != 1:
            are_many = provably(self.result_count >= tuning.fewest_threads)
            return taps >= 2 * tuning.long_row and not are_many
        return window_taps(axes[-1:]) >= tuning.long_row or taps > tuning.most_unrolled_loads

    @property
    def teams(self) -> int:
        """Those of one workgroup."""
        return self.threads // self.team

    @property
    def useful_shares(self) -> Size:
        return ceil_div(self.result_count, self.teams)
