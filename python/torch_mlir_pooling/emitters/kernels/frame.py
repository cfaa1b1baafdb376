"""What every kernel starts from: its buffers, its sizes and its share of the work."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...description.elements import Element
from ...description.pooling import Pooling
from ...description.sizes import Shape, Size, ceil_div, flatten, maximum, minimum, product
from ...planner.kernels.choice import Plan
from ..arithmetic import convert
from ..control import State, repeat
from ..indexing import as_element, let
from ..reducers import Mean, Reducer
from .lanewise import counting, per_lane
from .memory import Buffer
from .quick import Watched, quick_reducer

_CACHE_LINE = 64
_PREFETCH_BYTES = 1024
_MOST_TAPS_AHEAD = 16


@dataclass(frozen=True)
class Frame:
    """The inside of one function. Its units of work are `range(first, last)`."""

    pooling: Pooling
    channels: Size
    plan: Plan
    source: Buffer
    companion: Buffer
    results: Sequence[Buffer]
    scratch: ir.Value
    status: Buffer
    first: Size
    last: Size
    # Calls the scalar kernel for a range of result elements.
    call_scalar: Callable[[Size, Size], None]

    @property
    def reducer(self) -> Watched:
        return Watched(self.pooling, quick_reducer(self.pooling), self.plan.lanes)

    @property
    def source_size(self) -> Size:
        return product(self.pooling.source_shape) * self.channels

    def source_offset(self, point: Sequence[Size]) -> Size:
        """Where the first channel at a plane and spatial coordinates lies."""
        return flatten(point, self.pooling.source_shape) * self.channels

    def result_offset(self, point: Sequence[Size]) -> Size:
        return flatten(point, self.pooling.result_shape) * self.channels

    def store(self, offset: Size, values: State) -> None:
        for result, value in zip(self.results, values, strict=True):
            (result + offset).store(value)

    def prefetch(self, source: Buffer, count: int) -> None:
        """Ask for what the windows after those that read `source` will read.

        The hardware does not look far enough ahead when several short rows are read in turn.
        """
        axes = self.pooling.gathering_axes
        ahead: Size = _PREFETCH_BYTES // source.width
        if self.channels != 1:
            ahead += min(axes[-1].most_taps or 1, _MOST_TAPS_AHEAD) * self.channels
        elif len(axes) > 1:
            ahead += min(axes[-2].most_taps or 1, _MOST_TAPS_AHEAD) * axes[-1].length
        for line in range(0, count, _CACHE_LINE // source.width):
            (source + (ahead + line)).prefetch()

    def redo(self, offset: Size, count: Size) -> None:
        """Compute these results one by one: slow, but right for any values and at any edge."""
        self.call_scalar(offset, offset + count)

    def each(self, body: Callable[[Size, Shape], None]) -> None:
        """Run `body(plane, point)` for this thread's points of the plan's grid."""
        plan = self.plan
        grid, per_plane = tuple(map(let, plan.grid)), let(plan.units_per_plane)

        def nest(plane: Size, point: Shape) -> None:
            if len(point) == len(grid):
                body(plane, point)
                return
            start, stop = 0, grid[len(point)]
            if len(point) == plan.split:
                start = maximum(self.first - plane * per_plane, 0)  # type: ignore[assignment]
                stop = minimum(self.last - plane * per_plane, per_plane)
            repeat(start, stop, lambda at: nest(plane, (*point, at)))

        repeat(
            self.first // per_plane, ceil_div(self.last, per_plane), lambda plane: nest(plane, ())
        )

    def divisors(self, row: Sequence[Size], start: Size, lanes: int, element: Element) -> ir.Value:
        """The divisors of the `lanes` windows from `start` on, along the last axis."""
        pooling, average = self.pooling, self.pooling.average
        assert average is not None
        if average.divisor is not None:
            return as_element(average.divisor, element, lanes)
        pairs = zip(pooling.axes[:-1], row, strict=True)
        outer = product(axis.counted(at, average.count_padding) for axis, at in pairs)
        inner = pooling.axes[-1].counted(counting(start, lanes), average.count_padding)
        return arith.mulf(
            as_element(outer, element, lanes), convert(per_lane(inner, lanes), Element.I32, element)
        )

    def finish_along(
        self, reducer: Reducer, state: State, row: Shape, start: Size, lanes: int
    ) -> State:
        """The results of the `lanes` windows from `start` on, along the last axis."""
        if isinstance(reducer, Mean):
            return [
                reducer.divide(state[0], self.divisors(row, start, lanes, reducer.divisor_element))
            ]
        if self.pooling.has_indices:
            kinds = zip(state, reducer.accumulators, self.pooling.result_elements, strict=True)
            return [convert(*kind) for kind in kinds]
        return reducer.finish(state, ())
