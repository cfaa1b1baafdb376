"""The forms whose indexing maps or slices show every access, so that they tile and fuse."""

import itertools
from collections.abc import Sequence

from torch_mlir.dialects import arith

from ...ops.axes import Sliding
from ...ops.sizes import Shape, Size, maximum
from .. import arithmetic
from ..control import State
from ..reducers import Reducer
from .generic import Affine, Input, Iteration, generic, tabulate
from .reduction import Reduction
from .tensors import Tensor, row_major


def emit_window(reduction: Reduction) -> list[Tensor]:
    """One generic with a reduction loop for each axis, then another for the final step."""
    reducer, windows = reduction.reducer, _windows(reduction)

    def at_tap(point: Sequence[Affine], loops: Sequence[Affine]) -> Sequence[Affine]:
        along_axes = [
            tap if axis.covers else point[dimension] * axis.stride + tap * axis.dilation
            for (dimension, axis), tap in zip(windows.items(), loops, strict=True)
        ]
        return reduction.moved(point, along_axes)

    inputs = [Input(source, at_tap) for source in _padded_sources(reduction)]
    if not all(axis.covers for axis in windows.values()):
        # As in linalg's named pooling ops, an operand of the kernel's shape gives the reduction
        # loops their extent. It is never read, but IREE warns unless it is filled.
        kernel = tuple(axis.kernel for axis in windows.values())
        extent = Tensor.filled(kernel, row_major(kernel), reducer.identity()[0])
        inputs.append(Input(extent, lambda _, loops: loops))
    compensated = reduction.stage.compensated
    initial = list(reducer.identity()) * (2 if compensated else 1)
    outputs = [Tensor.filled(reduction.shape, reduction.order, value) for value in initial]

    def body(at: Iteration) -> State:
        position = _tap_position(reduction, at.point, at.taps)
        term = reduction.lift(at.inputs[: len(reduction.sources)], position, at.point)
        if compensated:
            return _kahan_step(at.outputs, term, reducer)
        return reducer.combine(at.outputs, term)

    states = generic(inputs, outputs, body, len(windows))[: len(reducer.accumulators)]
    if not reduction.is_last or reducer.finishes_as_is:
        return states
    return tabulate(
        reduction.shape,
        reduction.order,
        reduction.elements,
        lambda at: reducer.finish(at.inputs, at.point),
        [Input(state) for state in states],
    )


def emit_slices(reduction: Reduction) -> list[Tensor]:
    """One all-parallel generic, with a slice for each tap that holds that tap of every window.

    A tap's offset is in its slice and never in a map, because linalg's tiling would add an offset
    in a map twice.
    """
    (source,) = _padded_sources(reduction)
    axes = _windows(reduction).values()
    taps = list(itertools.product(*(range(axis.most_taps or 0) for axis in axes)))
    rank = len(reduction.shape)
    strides = reduction.moved([1] * rank, [axis.stride for axis in axes])
    extents = reduction.moved(reduction.shape, [(a.outputs - 1) * a.stride + 1 for a in axes])

    def strided(point: Sequence[Affine], _: Sequence[Affine]) -> Sequence[Affine]:
        return [at * stride for at, stride in zip(point, strides, strict=True)]

    def shifted(tap: Sequence[int]) -> Input:
        steps = [number * axis.dilation for number, axis in zip(tap, axes, strict=True)]
        offsets = reduction.moved([0] * rank, steps)
        if reduction.stage.strides_in_maps:
            return Input(source.sliced(offsets, extents), strided)
        return Input(source.sliced(offsets, reduction.shape, strides))

    def body(at: Iteration) -> State:
        states = [
            reduction.lift([value], _tap_position(reduction, at.point, tap), at.point)
            for value, tap in zip(at.inputs, taps, strict=True)
        ]
        return reduction.leave(_combine_in_pairs(reduction.reducer, states), at.point)

    inputs = [shifted(tap) for tap in taps]
    return tabulate(reduction.shape, reduction.order, reduction.elements, body, inputs)


def _windows(reduction: Reduction) -> dict[int, Sliding]:
    """The stage's axes. The planner gives a structured form only sliding ones."""
    return {dimension: axis.sliding for dimension, axis in reduction.axes.items() if axis.sliding}


def _padded_sources(reduction: Reduction) -> list[Tensor]:
    """The sources, padded and cropped to exactly what the windows read.

    The crop is there because IREE rejects a strided window with one output if input is left over.
    """
    axes = _windows(reduction).values()
    zeros: Shape = (0,) * len(reduction.shape)
    before = reduction.moved(zeros, [maximum(axis.pad_before, 0) for axis in axes])
    after = reduction.moved(zeros, [maximum(a.overrun, 0) if a.leaves_back else 0 for a in axes])
    skipped = reduction.moved(zeros, [maximum(-axis.pad_before, 0) for axis in axes])
    extents = [
        axis.length if axis.covers else (axis.outputs - 1) * axis.stride + axis.span
        for axis in axes
    ]
    read = reduction.moved(reduction.sources[0].shape, extents)
    if all(pad == 0 for pad in before + after):
        return [source.sliced(skipped, read) for source in reduction.sources]
    reducer = reduction.reducer
    padding, element = reducer.padding, reducer.pooling.element
    neutral = [arithmetic.constant(padding, element)] if reduction.is_first else reducer.identity()
    return [
        source.padded(before, after, scalar).sliced(skipped, read)
        for source, scalar in zip(reduction.sources, neutral, strict=True)
    ]


def _tap_position(reduction: Reduction, point: Shape, numbers: Sequence[Size]) -> Shape:
    """Where in the unpadded source the window at `point` has the tap with these numbers."""
    pairs = zip(_windows(reduction).items(), numbers, strict=True)
    return reduction.moved(
        point, [axis.start(point[dim]) + number * axis.dilation for (dim, axis), number in pairs]
    )


def _combine_in_pairs(reducer: Reducer, states: Sequence[State]) -> State:
    """Combine as a balanced tree, whose steps do not all wait for each other as a chain's do."""
    if len(states) == 1:
        return states[0]
    half = len(states) // 2
    return reducer.combine(
        _combine_in_pairs(reducer, states[:half]), _combine_in_pairs(reducer, states[half:])
    )


def _kahan_step(state: State, term: State, reducer: Reducer) -> State:
    """Add `term` to a sum that comes with the excess which rounding has put into it so far."""
    total, excess = state
    corrected = arith.subf(term[0], excess)
    grown = arith.addf(total, corrected)
    excess = arith.subf(arith.subf(grown, total), corrected)
    # Once the sum is infinite its excess means nothing, and would turn it into NaN.
    overflowed = arithmetic.is_nan(arith.subf(excess, excess))
    return [grown, arith.select(overflowed, reducer.identity()[0], excess)]
