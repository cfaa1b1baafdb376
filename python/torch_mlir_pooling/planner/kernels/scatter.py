"""The kernel that sends each value to the position that its index names."""

from dataclasses import dataclass
from typing import Self

from ...ops.pooling import Scatter
from ...ops.sizes import Size, ceil_div, maximum, minimum
from .plan import KernelPlan, PlanningContext


@dataclass(frozen=True)
class Bands:
    """A half type is too coarse for a sum, so sums are made in scratch and rounded once.

    The scratch holds a band of so many `positions`. A band reads only those of the source's
    `sections` whose indices reach it, and there are so few bands that any indices take linear time.
    """

    positions: Size
    sections: int


@dataclass(frozen=True)
class ScatterPlan(KernelPlan):
    """The grid counts blocks of `block` channels, since one thread must make a channel's sums."""

    name = "scatter"
    reason = "the indices may point anywhere"

    unpools: bool
    block: int
    bands: Bands | None
    # The result is zeroed about `zeroed_together` elements at a time, in stores of `zeroed_lanes`.
    zeroed_together: int
    zeroed_lanes: int

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self:
        pooling, tuning = context.pooling, context.tuning
        unpools = isinstance(pooling.operation, Scatter) and pooling.operation.unpool
        # Two threads never write to the same cache line.
        block = 1 if context.channels == 1 else tuning.cache_line_bytes * 8 // pooling.element.bits
        bands: Bands | None = None
        scratch_bytes: Size = 0
        if pooling.accumulator is not pooling.element and not unpools:
            plane = pooling.lengths[0]
            position_bytes = minimum(block, context.channels) * context.lane_bytes
            fitting = tuning.band_bytes // maximum(position_bytes, 1)
            positions = maximum(minimum(plane, fitting), ceil_div(plane, tuning.most_bands))
            bands = Bands(maximum(positions, 1), tuning.band_sections)
            # Each section has two indices of 8 bytes.
            scratch_bytes = bands.sections * 2 * 8 + bands.positions * position_bytes
        work = context.work((ceil_div(context.channels, block),), scratch_bytes)
        lanes, size = context.lanes * tuning.registers, pooling.lengths[0] * context.channels
        together = lanes
        if isinstance(size, int) and size * context.lane_bytes <= tuning.zeroed_plane_bytes:
            together = max(size, 1)
        load_plan = context.load_plan(())
        return cls(context.problem, work, load_plan, unpools, block, bands, together, lanes)
