"""An axis whose input is read from before a constant pad."""

from __future__ import annotations

from dataclasses import dataclass, field

from ..sizes import Size, maximum
from .sliding import Sliding


@dataclass(frozen=True)
class Bordered(Sliding):
    """The windows of `padded_axis`, on the input as it was before it got a border.

    To the taps the border is padding. But it holds a value, and every average counts it.
    """

    padded_axis: Sliding = field(kw_only=True)

    @staticmethod
    def inside(axis: Sliding, before: int, after: int) -> Bordered:
        # Rounding up would drop a window that starts in the border, so state how far they reach.
        rounds_up = axis.ceil_mode or axis.keeps_first
        return Bordered(
            axis.length - before - after,
            axis.kernel,
            axis.stride,
            axis.dilation,
            axis.pad_before + before,
            maximum(axis.overrun + after, 0) if rounds_up else axis.pad_after + after,
            padded_axis=axis,
        )

    def counted(self, output: Size, padding: bool) -> Size:
        return self.padded_axis.counted(output, padding)
