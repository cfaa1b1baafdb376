"""One result element at a time, which is right for any window."""

from ...ops.sizes import Shape, Size
from ...planner.kernels.scalar import ScalarPlan
from ..control import State
from ..ordered_bits import exact_reducer
from ..window_loops import fold_window, place_fractional
from .invocation import Invocation, Windows


def emit(plan: ScalarPlan, call: Invocation) -> None:
    call.each(lambda plane, point: element(call, plane, point[:-1], point[-1]))


def element(call: Invocation, plane: Size, window: Shape, channel: Size) -> None:
    pooling = call.pooling
    if pooling.is_fractional:
        samples = call.second_operand + (plane * call.channels + channel) * len(window)
        pooling = place_fractional(pooling, window, lambda axis: (samples + axis).load())
    reducer = exact_reducer(pooling)

    def read(tap: Shape) -> State:
        source = call.source + (call.source_offset((plane, *tap)) + channel)
        return reducer.lift(call.load(source, None, plane, channel), tap)

    state = fold_window(reducer, pooling.gathering_axes, window, read)
    call.store(state, Windows(plane, window, channel), reducer=reducer)
