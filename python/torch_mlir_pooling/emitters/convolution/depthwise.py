"""A depthwise convolution: a strip of a row, for one vector of channels at a time."""

import functools
from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import math as math_ops

from ...ops.axes.sliding import Sliding
from ...ops.elements import Element
from ...ops.sizes import (
    Condition,
    Shape,
    Size,
    all_of,
    flatten,
    held,
    minimum,
    product,
    provably,
    unflatten,
)
from ...planner.convolution.depthwise import DepthwisePlan
from ..arithmetic import constant
from ..control import State, branch, choose, repeat
from ..epilogue import in_steps
from ..indexing import let
from ..kernels.convention import Arguments
from ..kernels.finishing import Finisher, Place
from ..kernels.memory import Buffer, cover
from .boxes import fold_points, settled


def emit(plan: DepthwisePlan, arguments: Arguments, buffers: Sequence[Buffer]) -> None:
    source, weights, *operands, result = buffers
    convolution, channels = plan.convolution, plan.convolution.groups
    *outer, row = convolution.windows
    finisher = Finisher(convolution.epilogue, operands, channels)
    # A row of a known length ends with a strip that goes back over windows that are done.
    is_whole = isinstance(row.outputs, int)

    def strip(item: Size, point: Shape, ranges: Sequence[tuple[Size, Size]], first: Size) -> None:
        first = let(minimum(first, row.outputs - plan.strip)) if is_whole else first
        start, reach = let(row.start(first)), max(plan.readers)
        columns: dict[int, tuple[Size, Condition]] = {}
        for column in plan.readers:
            at = start + column
            checks = [] if provably(row.pad_before <= column) else [at >= 0]
            is_inside = is_whole and provably(row.overrun <= reach - column)
            checks += [] if is_inside else [at < row.length]
            place = let(held(at, row.length)) if checks else at
            columns[column] = place * channels, all_of(*checks)
        position = let(flatten((item, *point, first), (convolution.batch, *convolution.outputs)))

        def vector(channel: Size, lanes: int | None) -> None:
            zero = constant(0, Element.F32, lanes)

            def add_row(taps: Shape, state: State) -> State:
                at = [a.start(point[n]) + taps[n] * a.dilation for n, a in enumerate(outer)]
                place = flatten((item, *at, 0), (convolution.batch, *convolution.lengths))
                line = source + (place * channels + channel)
                table = weights + (flatten((*taps, 0), convolution.kernel) * channels + channel)
                starts = range(0, (row.most_taps or 0) * channels, channels)
                factors = [in_steps((table + n).load(lanes), weights.element) for n in starts]
                sums = list(state)
                for column, readers in plan.readers.items():
                    offset, is_real = columns[column]
                    loaded = (line + offset).load(lanes)
                    value = in_steps(loaded, source.element, convolution.stored)
                    (value,) = choose(is_real, [value], [zero])
                    for window, tap in readers:
                        sums[window] = math_ops.fma(value, factors[tap], sums[window])
                return sums

            def store(window: int, value: ir.Value) -> None:
                place = Place(item, position + window, channel)
                finisher.store(value, place, result + (place.position * channels + channel))

            for window, value in enumerate(fold_points(ranges, [zero] * plan.strip, add_row)):
                exists = is_whole or window == 0 or first + window < row.outputs
                branch(exists, functools.partial(store, window, value))

        cover(channels, [plan.lanes], vector)

    def unit(number: Size) -> None:
        item, *point, segment = map(let, unflatten(number, plan.unit_grid))
        ranges = [_real_taps(axis, at) for axis, at in zip(outer, point, strict=True)]
        stop = settled(minimum((segment + 1) * plan.segment, row.outputs))
        body = functools.partial(strip, item, tuple(point), ranges)
        repeat(segment * plan.segment, stop, body, plan.strip)

    repeat(*arguments.units(product(plan.unit_grid)), unit)


def _real_taps(axis: Sliding, output: Size) -> tuple[Size, Size]:
    first, count = axis.taps(output)
    skipped = (first - axis.start(output)) // axis.dilation
    return settled(skipped), settled(skipped + count)
