"""The forms that read their taps with `tensor.extract`, and so need no affine window."""

import functools
from collections.abc import Callable, Sequence

from torch_mlir import ir

from ...ops.axes import Axis
from ...ops.pooling import Max
from ...ops.sizes import Condition, Shape, Size
from ..control import State, choose
from ..indexing import sharing
from ..window_loops import fold_window
from .generic import Iteration, tabulate
from .reduction import Reduction
from .tensors import Tensor


def _read(
    reduction: Reduction,
    readers: Sequence[Callable[[Shape], ir.Value]],
    point: Shape,
    along_axes: Shape,
) -> State:
    position = reduction.moved(point, along_axes)
    return reduction.lift([reader(position) for reader in readers], position, point)


def emit_loops(reduction: Reduction) -> list[Tensor]:
    """Each result loops over the real taps of its window."""
    readers = [source.reader() for source in reduction.sources]

    def body(at: Iteration) -> State:
        window = [at.point[dimension] for dimension in reduction.axes]
        read = functools.partial(_read, reduction, readers, at.point)
        state = fold_window(reduction.reducer, list(reduction.axes.values()), window, read)
        return reduction.leave(state, at.point)

    return tabulate(reduction.shape, reduction.order, reduction.elements, body)


def emit_gather(reduction: Reduction) -> list[Tensor]:
    """Each result reads every tap at a clamped position, and ignores those that are not real."""
    reducer = reduction.reducer
    # IREE fails if it fuses a strided slice into a gather, and the pool's input may be one.
    readers = [source.reader() if reduction.is_first else source.at for source in reduction.sources]

    def taps(axis: Axis, output: Size) -> list[tuple[Size, Condition]]:
        found = [axis.tap(output, number) for number in range(axis.most_taps or 0)]
        # A tap that is clamped onto another of the same window cannot change a max.
        harmless = reducer.pooling.operation == Max() and axis.clamps_into_window
        return [(position, harmless or real) for position, real in found]

    @sharing()
    def body(at: Iteration) -> State:
        per_axis = [taps(axis, at.point[dimension]) for dimension, axis in reduction.axes.items()]
        identity = reducer.identity()

        def nest(position: Shape) -> State:
            if len(position) == len(per_axis):
                return _read(reduction, readers, at.point, position)
            states = (
                choose(real, nest((*position, tap)), identity)
                for tap, real in per_axis[len(position)]
            )
            return functools.reduce(reducer.combine, states)

        state = nest(())
        if reducer.pooling.has_indices:
            # A tap has to beat the identity before its index counts.
            state = reducer.combine(identity, state)
        return reduction.leave(state, at.point)

    return tabulate(reduction.shape, reduction.order, reduction.elements, body)
