"""One result element at a time. It is right for any window and value, and so is the fallback."""

from ...description.sizes import Size, unflatten
from ..control import repeat
from ..indexing import let
from ..reducers import reducer_for
from ..window_loops import fold_window, place_fractional
from .frame import Frame


def emit(frame: Frame) -> None:
    shape = tuple(map(let, (*frame.pooling.result_shape, frame.channels)))

    def element(offset: Size) -> None:
        plane, *window, channel = map(let, unflatten(offset, shape))
        pooling = frame.pooling
        if pooling.is_fractional:
            samples = frame.companion + (plane * frame.channels + channel) * len(window)
            pooling = place_fractional(pooling, window, lambda axis: (samples + axis).load())
        reducer = reducer_for(pooling)
        state = fold_window(
            reducer,
            pooling.gathering_axes,
            window,
            lambda tap: reducer.lift(
                (frame.source + (frame.source_offset((plane, *tap)) + channel)).load(), tap
            ),
        )
        frame.store(offset, reducer.finish(state, (plane, *window)))

    repeat(frame.first, frame.last, element)
