"""The kernel that sends each value to the position that its index names."""

from dataclasses import dataclass
from typing import Self

from ...description.pooling import Scatter
from ...description.sizes import Size, ceil_div, maximum, minimum
from .plan import KernelPlan, Setting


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

    name = alias = "scatter"
    reason = "the indices may point anywhere"

    unpools: bool
    block: int
    bands: Bands | None
    # The result is zeroed about `zeroed_together` elements at a time, in stores of `zeroed_lanes`.
    zeroed_together: int
    zeroed_lanes: int

    @classmethod
    def attempt(cls, setting: Setting) -> Self:
        pooling, tuning = setting.pooling, setting.tuning
        unpools = isinstance(pooling.operation, Scatter) and pooling.operation.unpool
        # Two threads never write to the same cache line.
        block = 1 if setting.channels == 1 else tuning.cache_line_bytes * 8 // pooling.element.bits
        bands: Bands | None = None
        scratch_bytes: Size = 0
        if pooling.accumulator is not pooling.element and not unpools:
            plane, position_bytes = (
                pooling.lengths[0],
                minimum(block, setting.channels) * setting.lane_bytes,
            )
            fitting = tuning.band_bytes // maximum(position_bytes, 1)
            positions = maximum(minimum(plane, fitting), ceil_div(plane, tuning.most_bands))
            bands = Bands(maximum(positions, 1), tuning.band_sections)
            # Each section has two indices of 8 bytes.
            scratch_bytes = bands.sections * 2 * 8 + bands.positions * position_bytes
        work = setting.work((ceil_div(setting.channels, block),), scratch_bytes)
        lanes, size = setting.lanes * tuning.registers, pooling.lengths[0] * setting.channels
        together = lanes
        if isinstance(size, int) and size * setting.lane_bytes <= tuning.zeroed_plane_bytes:
            together = max(size, 1)
        reading = setting.reading(())
        return cls(setting.problem, work, reading, unpools, block, bands, together, lanes)
