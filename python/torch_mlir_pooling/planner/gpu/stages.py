"""The GPU's kernel for uneven windows, and for large ones that overlap."""

import math
from dataclasses import dataclass
from typing import Self, cast

from ...ops.sizes import Size, ceil_div, is_constant, product
from ..kernels.problem import Problem
from ..targets.gpu_tuning import GpuTuning
from .pools import PoolPlan, window_taps


@dataclass(frozen=True)
class StagesPlan(PoolPlan):
    """A workgroup pools a band of `slabs`, one axis at a time, through its shared memory.

    A slab is a plane after its `leading` axes have been pooled to one window each. They are pooled
    as the source is loaded, and are as few as lets a slab fit.
    """

    name = "stages"
    reason = "a workgroup pools one axis at a time, through its shared memory"

    leading: int
    slabs: int

    @classmethod
    def attempt(cls, problem: Problem, tuning: GpuTuning) -> Self | None:
        pooling = problem.pooling
        # Going from the outside in would break ties in the wrong order.
        is_plain = pooling.operand_count == 1 and not pooling.has_indices
        if not (is_plain and problem.channels == 1 and is_constant(pooling.axes)):
            return None
        # A reducer may hold a narrow type in 32 bits.
        room = tuning.shared_bytes * 8 // max(pooling.accumulator.bits, 32)
        for leading in range(len(pooling.axes)):
            lone = cls(problem, tuning, leading, slabs=1)
            held = [math.prod(shape) for shape in lone.shapes[:-1]]
            if sum(held) > room:
                continue
            slabs = min(tuning.stage_elements // max(held), room // sum(held))
            if isinstance(total := lone.all_slabs, int):
                slabs = min(slabs, total, total * cls.threads // max(tuning.fewest_threads, 1))
            return cls(problem, tuning, leading, max(slabs, 1))
        return None

    @property
    def pays(self) -> bool:
        axes = self.axes
        if any(axis.period is None for axis in axes):
            # A few threads would have all the taps of a long window to themselves.
            is_long = window_taps(axes[self.leading :][-1:]) > 2 * self.tuning.long_row
            most = self.tuning.most_unrolled_loads
            return not is_long and window_taps(axes[: self.leading]) <= most
        overlapping = sum(axis.overlaps for axis in axes)
        return overlapping > 1 and window_taps(axes) > self.tuning.most_unrolled_loads

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of a slab: as it is loaded, and then after each of its axes has been pooled."""
        axes = self.axes[self.leading :]
        outputs, lengths = [axis.outputs for axis in axes], [axis.length for axis in axes]
        return [cast(tuple[int, ...], (*outputs[:n], *lengths[n:])) for n in range(len(axes) + 1)]

    @property
    def all_slabs(self) -> Size:
        return product(self.pooling.result_shape[: 1 + self.leading])

    @property
    def useful_shares(self) -> Size:
        return ceil_div(self.all_slabs, self.slabs)
