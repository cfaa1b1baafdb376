"""Channels last: one window at a time, over a block of channels."""

from ...description.sizes import Shape, Size, minimum
from ..control import State, branch
from ..indexing import let
from ..window_loops import fold_window
from .frame import Frame
from .memory import strips


def emit(frame: Frame) -> None:
    reducer, block, channels = frame.reducer, frame.plan.block, frame.channels
    widths = (block, frame.plan.lanes)

    def window(plane: Size, point: Shape) -> None:
        at, start = point[:-1], let(point[-1] * block)

        def strip(channel: Size, lanes: int | None) -> None:
            def read(tap: Shape) -> State:
                values = frame.source + (frame.source_offset((plane, *tap)) + start + channel)
                frame.prefetch(values, lanes or 0)
                return reducer.lift(values.load(lanes), tap)

            state = fold_window(reducer, frame.pooling.gathering_axes, at, read, lanes)
            state, trusted = reducer.verdict(state)
            written = frame.result_offset((plane, *at)) + start + channel
            branch(
                trusted,
                lambda: frame.store(written, reducer.inner.finish(state, (plane, *at))),
                lambda: frame.redo(written, lanes or 1),
            )

        if isinstance(channels, int):
            is_full = channels % block == 0 or start + block <= channels
            branch(
                is_full, lambda: strip(0, block), lambda: strips(channels % block, widths, strip)
            )
        else:
            strips(let(minimum(block, channels - start)), widths, strip)

    frame.each(window)
