"""The forms in which one stage reduces some of the axes.

A stage takes the source, or the states that an earlier stage left, and leaves states or, if it is
the last, the results.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...description.axes import Axis, Sliding
from ...description.elements import Element
from ...description.pooling import Max, most_taps
from ...description.sizes import Condition, Shape, Size, maximum
from ...planner.linalg.stages import LONG_WINDOW, LONGEST_PLAIN_STAGE, Form
from .. import arithmetic
from ..control import State, choose
from ..indexing import sharing
from ..reducers import Reducer
from ..window_loops import fold_window
from .generic import Affine, Input, Iteration, generic, tabulate
from .tensors import Order, Tensor


@dataclass(frozen=True)
class Reduction:
    """One stage's work. `axes` are keyed by logical dimension."""

    reducer: Reducer
    sources: Sequence[Tensor]
    axes: dict[int, Axis]
    order: Order
    # From the sources' elements at a position, and the point that they count towards, to a state.
    lift: Callable[[State, Shape, Shape], State]
    is_first: bool
    is_last: bool

    @property
    def shape(self) -> Shape:
        return self.moved(self.sources[0].shape, [axis.outputs for axis in self.axes.values()])

    @property
    def elements(self) -> Sequence[Element]:
        return self.reducer.pooling.result_elements if self.is_last else self.reducer.accumulators

    def moved(self, point: Sequence[Affine], along_axes: Sequence[Affine]) -> Shape:
        """`point` with other coordinates on this stage's axes."""
        changed = dict(zip(self.axes, along_axes, strict=True))
        return tuple(changed.get(dimension, at) for dimension, at in enumerate(point))

    def read(
        self, readers: Sequence[Callable[[Shape], ir.Value]], point: Shape, along_axes: Shape
    ) -> State:
        position = self.moved(point, along_axes)
        return self.lift([reader(position) for reader in readers], position, point)

    def leave(self, state: State, point: Shape) -> State:
        return self.reducer.finish(state, point) if self.is_last else state


def emit_stage(reduction: Reduction, form: Form) -> list[Tensor]:
    emitters = {Form.MAPS: _maps, Form.SHIFTS: _shifts, Form.GATHER: _gather, Form.LOOPS: _loops}
    return emitters[form](reduction)


def _loops(reduction: Reduction) -> list[Tensor]:
    readers = [source.reader() for source in reduction.sources]

    def body(at: Iteration) -> State:
        window = [at.point[dimension] for dimension in reduction.axes]
        read = functools.partial(reduction.read, readers, at.point)
        state = fold_window(reduction.reducer, list(reduction.axes.values()), window, read)
        return reduction.leave(state, at.point)

    return tabulate(reduction.shape, reduction.order, reduction.elements, body)


def _gather(reduction: Reduction) -> list[Tensor]:
    reducer = reduction.reducer

    def taps(axis: Axis, output: Size) -> list[tuple[Size, Condition]]:
        found = [axis.tap(output, number) for number in range(axis.most_taps or 0)]
        # A max may read a tap twice, which saves blending in the identity.
        always = reducer.pooling.operation == Max() and axis.clamps_into_window
        return [(position, always or real) for position, real in found]

    @sharing()
    def body(at: Iteration) -> State:
        per_axis = [taps(axis, at.point[dimension]) for dimension, axis in reduction.axes.items()]
        identity = reducer.identity()

        def nest(position: Shape) -> State:
            if len(position) == len(per_axis):
                return reduction.read(
                    [source.at for source in reduction.sources], at.point, position
                )
            states = (
                choose(real, nest((*position, tap)), identity)
                for tap, real in per_axis[len(position)]
            )
            return functools.reduce(reducer.combine, states)

        state = nest(())
        if reducer.pooling.has_indices:
            state = reducer.combine(identity, state)
        return reduction.leave(state, at.point)

    return tabulate(reduction.shape, reduction.order, reduction.elements, body)


def _sliding(reduction: Reduction) -> dict[int, Sliding]:
    return {dim: axis.sliding for dim, axis in reduction.axes.items() if axis.sliding}


def _padded_sources(reduction: Reduction) -> list[Tensor]:
    """The sources, padded and cropped to exactly what the windows read.

    IREE rejects a strided window with one output if input is left over, hence the crop.
    """
    axes = _sliding(reduction).values()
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
    neutral = (
        [arithmetic.constant(reducer.padding, reducer.pooling.element)]
        if reduction.is_first
        else reducer.identity()
    )
    return [
        source.padded(before, after, scalar).sliced(skipped, read)
        for source, scalar in zip(reduction.sources, neutral, strict=True)
    ]


def _window_input(reduction: Reduction, source: Tensor, at_taps: bool) -> Input:
    """Read `source` at each window's start or, with `at_taps`, at the reduction loops' taps."""

    def access(point: Sequence[Affine], loops: Sequence[Affine]) -> Sequence[Affine]:
        along_axes = [point[dim] * axis.stride for dim, axis in _sliding(reduction).items()]
        if at_taps:
            along_axes = [
                tap if axis.covers else start + tap * axis.dilation
                for axis, start, tap in zip(reduction.axes.values(), along_axes, loops, strict=True)
            ]
        return reduction.moved(point, along_axes)

    return Input(source, access)


def _tap_position(reduction: Reduction, point: Shape, numbers: Sequence[Size]) -> Shape:
    pairs = zip(_sliding(reduction).items(), numbers, strict=True)
    return reduction.moved(
        point, [axis.start(point[dim]) + number * axis.dilation for (dim, axis), number in pairs]
    )


def _shifts(reduction: Reduction) -> list[Tensor]:
    reducer, sources = reduction.reducer, _padded_sources(reduction)
    taps = list(itertools.product(*(range(a.most_taps or 0) for a in reduction.axes.values())))
    axes = _sliding(reduction).values()
    extents = reduction.moved(reduction.shape, [(a.outputs - 1) * a.stride + 1 for a in axes])
    strides = reduction.moved([1] * len(extents), [axis.stride for axis in axes])

    def shifted(source: Tensor, tap: Sequence[int]) -> Input:
        steps = [number * axis.dilation for number, axis in zip(tap, axes, strict=True)]
        offsets = reduction.moved([0] * len(extents), steps)
        # IREE vectorises a strided slice and not a strided map, but slices the innermost slowly.
        if strides[source.order[-1]] == 1:
            return Input(source.sliced(offsets, reduction.shape, strides))
        return _window_input(reduction, source.sliced(offsets, extents), at_taps=False)

    inputs = [shifted(source, tap) for tap in taps for source in sources]

    def body(at: Iteration) -> State:
        values = iter(at.inputs)
        states = [
            reduction.lift(
                [next(values) for _ in sources], _tap_position(reduction, at.point, tap), at.point
            )
            for tap in taps
        ]
        return reduction.leave(functools.reduce(reducer.combine, states), at.point)

    return tabulate(reduction.shape, reduction.order, reduction.elements, body, inputs)


def _maps(reduction: Reduction) -> list[Tensor]:
    reducer, axes = reduction.reducer, list(_sliding(reduction).values())
    inputs = [
        _window_input(reduction, source, at_taps=True) for source in _padded_sources(reduction)
    ]
    count = len(inputs)
    if not all(axis.covers for axis in axes):
        # Only an operand can give the reduction loops their extent. IREE warns if it is unfilled.
        kernel = tuple(axis.kernel for axis in axes)
        extent = Tensor.filled(kernel, tuple(range(len(axes))), reducer.identity()[0])
        inputs.append(Input(extent, lambda _, loops: loops))
    is_long = most_taps(reducer.pooling.axes) > LONG_WINDOW
    compensated = reducer.rounds and is_long and most_taps(axes) > LONGEST_PLAIN_STAGE
    initial = list(reducer.identity()) * (2 if compensated else 1)
    outputs = [Tensor.filled(reduction.shape, reduction.order, value) for value in initial]

    def body(at: Iteration) -> State:
        position = _tap_position(reduction, at.point, at.taps)
        term = reduction.lift(at.inputs[:count], position, at.point)
        if compensated:
            return _kahan_step(at.outputs, term, reducer)
        return reducer.combine(at.outputs, term)

    states = generic(inputs, outputs, body, len(axes))[: len(reducer.accumulators)]
    if not reduction.is_last or reducer.finishes_as_is:
        return states
    return tabulate(
        reduction.shape,
        reduction.order,
        reduction.elements,
        lambda at: reducer.finish(at.inputs, at.point),
        [Input(state) for state in states],
    )


def _kahan_step(state: State, term: State, reducer: Reducer) -> State:
    total, excess = state
    corrected = arith.subf(term[0], excess)
    grown = arith.addf(total, corrected)
    excess = arith.subf(arith.subf(grown, total), corrected)
    # Once the sum is infinite its excess means nothing, and would turn it into NaN.
    overflowed = arithmetic.is_nan(arith.subf(excess, excess))
    return [grown, arith.select(overflowed, reducer.identity()[0], excess)]
