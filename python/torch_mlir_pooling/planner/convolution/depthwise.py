"""The kernel for a convolution in which each feature reads one channel, with the channels last.

It has too few products for staging to pay. So it reads the source where it lies, a *strip* of a row
at a time, and each load serves all the strip's windows that hold it.
"""

import collections
import itertools
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from ...ops.convolution import Weights
from ...ops.pooling import most_taps
from ...ops.sizes import Shape, Size, ceil_div, maximum, minimum, product
from ..targets.convolution_tuning import ConvolutionTuning
from .boxes import even_extents
from .problem import Problem, UnstagedPlan

# An f32 holds a sum of so many products of bytes exactly.
_EXACT_TAPS = 2**24 // (255 * 128)
# The taps of a row are straight code, with a register each for their weights.
_MOST_ROW_TAPS = 11
_STRIPS_PER_UNIT = 16


@dataclass(frozen=True)
class DepthwisePlan(UnstagedPlan):
    """A unit of work is some strips of one row."""

    name = "depthwise"

    lanes: int
    strip: int
    tuning: ConvolutionTuning

    @classmethod
    def attempt(cls, problem: Problem) -> Self | None:
        convolution, weights = problem.convolution, problem.weights
        processor = problem.target.processor
        is_last = problem.source_is_channels_last and problem.result_is_channels_last
        is_plain = convolution.is_depthwise and convolution.axes and not weights.zero_points.any()
        if not (processor and is_last and is_plain):
            return None
        row, tuning = convolution.windows[-1], problem.target.convolution
        taps = row.most_taps or 1
        is_inexact = convolution.stored and most_taps(convolution.windows) > _EXACT_TAPS
        if convolution.is_transposed or taps > _MOST_ROW_TAPS or is_inexact:
            return None
        longest = min(processor.registers - taps - 2, tuning.tile_positions)
        strip = even_extents(tuning.typical(row.outputs), longest)[0]
        return cls(convolution, weights.element, processor.vector_bits // 32, strip, tuning)

    @property
    def reason(self) -> str:
        return f"{self.weights} weights, float32 sums, in strips of {self.strip}"

    @property
    def readers(self) -> dict[int, list[tuple[int, int]]]:
        """For each column that a strip reads, the windows that hold it, each with its tap."""
        row: Any = self.convolution.windows[-1]
        found = collections.defaultdict(list)
        for window, tap in itertools.product(range(self.strip), range(row.kernel)):
            found[window * row.stride + tap * row.dilation].append((window, tap))
        return dict(sorted(found.items()))

    @property
    def segment(self) -> int:
        """The windows of a unit."""
        return self.strip * _STRIPS_PER_UNIT

    @property
    def unit_grid(self) -> Shape:
        *outer, row = self.convolution.outputs
        return (self.convolution.batch, *outer, ceil_div(row, self.segment))

    @property
    def useful_shares(self) -> Size:
        vectors = ceil_div(product(self.convolution.result_shape), self.lanes)
        work = vectors * (product(self.convolution.kernel) + self.tuning.finishing_cost)
        return maximum(minimum(work // self.tuning.share_cost, product(self.unit_grid)), 1)

    def constants(self, weights: Weights) -> list[NDArray[Any]]:
        """By tap and channel."""
        return [weights.values.reshape(self.convolution.groups, -1).T.ravel()]
