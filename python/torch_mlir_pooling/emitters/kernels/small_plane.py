"""Channels first, small planes: hold the flat plane in registers, and shuffle along each axis."""

import math
from typing import Any

import numpy as np

from ...ops.sizes import Shape, Size
from ...planner.kernels.small_plane import SmallPlanePlan
from .invocation import Invocation, Windows
from .lanewise import by_lane, pieces
from .registers import shuffled


def emit(plan: SmallPlanePlan, call: Invocation) -> None:
    lanes, reducer = call.lanes, call.reducer
    source_shape: Any = call.pooling.source_shape[1:]
    result_shape: Any = call.pooling.result_shape[1:]
    sources, results = math.prod(source_shape), math.prod(result_shape)

    def coordinates(start: int, shape: tuple[int, ...]) -> Shape:
        """Of each lane of the register at `start`. Lanes past the end repeat the last element."""
        offsets = np.minimum(np.arange(start, start + lanes), math.prod(shape) - 1)
        return tuple(by_lane(along.tolist()) for along in np.unravel_index(offsets, shape))

    def whole_plane(plane: Size, point: Shape) -> None:
        loaded = []
        for start in range(0, sources, lanes):
            source = call.source + (plane * sources + start)
            (values,) = pieces(call.load(source, min(lanes, sources - start), plane), lanes)
            loaded.append(reducer.lift(values, coordinates(start, source_shape)))
        pooled = shuffled(loaded, plan.steps, reducer, lanes)
        for start, state in zip(range(0, results, lanes), pooled, strict=True):
            count = min(lanes, results - start)
            windows = Windows(plane, coordinates(start, result_shape), count=count)
            call.store(state, windows, call.results_at(plane * results + start))

    call.each(whole_plane)
