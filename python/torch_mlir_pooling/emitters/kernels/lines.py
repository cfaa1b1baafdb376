"""Overlapping windows: reduce the outer axes into a line of scratch, then pool along that line.

A long window is pooled in two steps, first in groups of about the root of its taps.
"""

import math
from collections.abc import Sequence

from ...description.axes import Sliding
from ...description.elements import Element
from ...description.sizes import Shape, Size, maximum, minimum
from ...planner.kernels.choice import LINE_BYTES
from ..arithmetic import constant
from ..control import State, branch, fold, repeat
from ..indexing import as_size, let
from ..reducers import Reducer
from ..window_loops import fold_window
from .frame import Frame
from .lanewise import pick
from .memory import Buffer, strips

_REGISTERS = 4
_LONGEST_SINGLE_STEP = 8


def emit(frame: Frame) -> None:
    reducer, lanes, channels = frame.reducer, frame.plan.lanes, frame.channels
    axis = frame.pooling.axes[-1]
    assert (
        isinstance(axis, Sliding) and isinstance(axis.kernel, int) and isinstance(axis.stride, int)
    )
    kernel, stride, step = axis.kernel, axis.stride, axis.dilation * channels
    line = Buffer(frame.scratch, reducer.accumulators[0])
    groups = line + LINE_BYTES // 2 // line.width
    group = math.isqrt(kernel) if kernel > _LONGEST_SINGLE_STEP else 1
    wide = lanes * _REGISTERS
    suspect = Buffer.on_stack(1, Element.I32)
    block = wide if stride == 1 else lanes
    staging = Buffer.on_stack(block, frame.results[0].element)

    def window_at(offset: Size, width: int | None) -> State:
        whole, rest = divmod(kernel, group)
        runs = [((groups if group > 1 else line) + offset, whole, group * step)]
        runs.append((line + (offset + whole * group * step), rest, step))
        return _combine_runs(reducer.inner, runs, width)

    def band(plane: Size, point: Shape) -> None:
        row, start = point[:-1], let(point[-1] * frame.plan.block)
        count = (
            axis.outputs
            if frame.plan.grid[-1] == 1
            else minimum(frame.plan.block, axis.outputs - start)
        )
        count = let(count)
        positions = let((count - 1) * stride + axis.span)
        written = let(frame.result_offset((plane, *row, start)))

        def by_channels(number: Size) -> None:
            def strip(channel: Size, width: int | None) -> None:
                state = window_at(number * stride * channels + channel, width)
                results = reducer.inner.finish(state, (*row, start + number))
                frame.store(written + number * channels + channel, results)

            strips(channels, (wide, lanes), strip)

        def by_columns(number: Size) -> None:
            dense = window_at(number * stride, 1 << (block * stride - 1).bit_length())
            state = pick(dense, range(0, block * stride, stride))
            (values,) = frame.finish_along(reducer.inner, state, row, start + number, block)
            result = frame.results[0] + (written + number)

            def through_staging() -> None:
                staging.store(values)
                result.copy_from(staging, count - number)

            branch(number + block <= count, lambda: result.store(values), through_staging)

        def along_the_line() -> None:
            def grouped(at: Size, width: int | None) -> None:
                (groups + at).store(
                    _combine_runs(reducer.inner, [(line + at, group, step)], width)[0]
                )

            if group > 1:
                strips(let(positions * channels - (group - 1) * step), (wide, lanes), grouped)
            if channels == 1:
                repeat(0, count, by_columns, block)
            else:
                repeat(0, count, by_channels)

        suspect.store(constant(0, Element.I32))
        _fill_line(frame, line, suspect, (plane, *row), let(axis.start(start)), positions)
        branch(
            as_size(suspect.load()) < 1,
            along_the_line,
            lambda: frame.redo(written, count * channels),
        )

    frame.each(band)


def _combine_runs(
    reducer: Reducer, runs: Sequence[tuple[Buffer, int, Size]], lanes: int | None
) -> State:
    """Combine runs of evenly spaced vectors, each given as its start, number and spacing."""
    state = [runs[0][0].load(lanes)]
    for position, (start, number, spacing) in enumerate(runs):

        def visit(n: Size, before: State, start: Buffer = start, spacing: Size = spacing) -> State:
            return reducer.combine(before, [(start + n * spacing).load(lanes)])

        state = list(fold(int(position == 0), number, state, visit))
    return state


def _fill_line(
    frame: Frame, line: Buffer, suspect: Buffer, row: Shape, origin: Size, positions: Size
) -> None:
    """Fill `positions` of the line from `origin` on, and set `suspect` if one may be NaN."""
    reducer, lanes, channels = frame.reducer, frame.plan.lanes, frame.channels
    *outer, axis = frame.pooling.axes
    before = let(minimum(maximum(-origin, 0), positions))
    stop = let(maximum(minimum(axis.length - origin, positions), before))
    (identity,) = reducer.inner.identity()
    line.fill(before * channels, identity, lanes)
    (line + stop * channels).fill((positions - stop) * channels, identity, lanes)

    def strip(at: Size, width: int | None) -> None:
        def read(position: Shape) -> State:
            offset = frame.source_offset((row[0], *position, origin + before)) + at
            return reducer.lift((frame.source + offset).load(width), ())

        (value,), trusted = reducer.verdict(fold_window(reducer, outer, row[1:], read, width))
        (line + (before * channels + at)).store(value)
        branch(trusted, lambda: None, lambda: suspect.store(constant(1, Element.I32)))

    strips(let((stop - before) * channels), (lanes * _REGISTERS, lanes), strip)
