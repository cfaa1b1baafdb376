"""What the plans of the GPU's pooling kernels have in common."""

import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from ...ops.axes import Axis
from ...ops.elements import Element
from ...ops.pooling import Pooling
from ...ops.sizes import Shape, Size, maximum, product
from ..dispatch import GridKernel
from ..kernels.problem import Problem
from ..targets.gpu_tuning import GpuTuning

# The most windows that one thread takes.
LONGEST_BLOCK = 32


@dataclass(frozen=True)
class PoolPlan(GridKernel):
    problem: Problem
    tuning: GpuTuning

    @classmethod
    @abstractmethod
    def attempt(cls, problem: Problem, tuning: GpuTuning) -> Self | None:
        """The plan, wherever it applies."""

    @property
    def pooling(self) -> Pooling:
        return self.problem.pooling

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.pooling.gathering_axes

    @property
    def operands(self) -> tuple[Element, ...]:
        return self.problem.operands

    @property
    def results(self) -> tuple[Element, ...]:
        return self.pooling.result_elements

    @property
    def result_count(self) -> Size:
        return product(self.pooling.result_shape) * self.problem.channels

    @property
    def largest_numbers(self) -> Shape:
        pooling, average = self.pooling, self.pooling.average
        source = product(pooling.source_shape) * self.problem.channels
        windows = [getattr(axis, "padded_axis", axis) for axis in pooling.axes]
        divisor = 0 if average is None or average.divisor is None else average.divisor
        return (
            source * (len(windows) if pooling.is_fractional else 1),
            self.result_count,
            maximum(divisor, -divisor),
            product(axis.sliding.kernel if axis.sliding else axis.length for axis in windows),
            *map(largest_number, pooling.axes),
        )


def largest_number(axis: Axis) -> Size:
    """The axis's own, with room for the spare windows of a last block."""
    return axis.largest_number + LONGEST_BLOCK * (axis.most_advance or 0)


def taps_along(axis: Axis) -> int | None:
    """How many taps `Axis.tap` must give to be sure of the whole window, if that is known."""
    if axis.sliding or not isinstance(axis.length, int):
        return axis.most_taps
    return None if axis.most_taps is None else min(axis.most_taps, axis.length)


def window_taps(axes: Iterable[Axis]) -> float:
    """Infinite when only run time knows."""
    counts = list(map(taps_along, axes))
    return math.inf if None in counts else math.prod(count or 0 for count in counts)
