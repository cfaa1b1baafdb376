"""The gradient of an average whose windows along the row overlap by at most one tap."""

from ...description.sizes import Shape, Size, all_of, maximum
from ..arithmetic import add
from ..control import State, branch, fold
from ..indexing import let
from ..window_loops import fold_window
from .frame import Frame


def emit(frame: Frame) -> None:
    reducer, axis = frame.reducer.inner, frame.pooling.axes[-1]
    outer = frame.pooling.gathering_axes[:-1]

    def fill_row(plane: Size, row: Shape) -> None:
        written = let(frame.result_offset((plane, *row, 0)))
        result = frame.results[0] + written

        def window(output: Size, previous: State) -> State:
            def read(position: Shape) -> State:
                at = (*position, output)
                return reducer.lift((frame.source + frame.source_offset((plane, *at))).load(), at)

            share = fold_window(reducer, outer, row, read)
            first, count = map(let, axis.taps(output))
            (result + first).fill(count, reducer.finish(share, ())[0], frame.plan.lanes)
            if axis.outputs != 1:
                overlaps = all_of(output > 0, first < sum(axis.taps(maximum(output - 1, 0))))
                both = reducer.finish([add(previous[0], share[0])], ())
                branch(overlaps, lambda: (result + first).store(both[0]))
            return share

        def in_stretches() -> None:
            fold(0, axis.outputs, reducer.identity(), window)

        branch(axis.outputs <= axis.length, in_stretches, lambda: frame.redo(written, axis.length))

    frame.each(fill_row)
