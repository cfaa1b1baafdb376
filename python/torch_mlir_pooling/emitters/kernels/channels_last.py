"""Channels last: one window at a time, over a block of channels."""

from ...ops.sizes import Shape, Size, minimum
from ...planner.kernels.channels_last import ChannelsLastPlan
from ..control import State, branch
from ..indexing import let
from .invocation import Invocation, Loads, Windows
from .memory import cover


def emit(plan: ChannelsLastPlan, call: Invocation) -> None:
    reducer, block, channels = call.reducer, plan.block, call.channels
    widths = (block, call.lanes)

    def window(plane: Size, point: Shape) -> None:
        at, start = point[:-1], let(point[-1] * block)

        def vector(channel: Size, lanes: int | None) -> None:
            def read(tap: Shape, offset: Size) -> State:
                value = call.load(call.source + offset, lanes, plane, start + channel)
                return reducer.lift(value, tap)

            loads = Loads(plane, (), lanes or 0, lanes, skipped=start + channel)
            state = call.fold(reducer, call.pooling.gathering_axes, at, loads, read)
            call.store(state, Windows(plane, at, start + channel))

        if isinstance(channels, int):
            is_full = channels % block == 0 or start + block <= channels
            rest = channels % block
            branch(is_full, lambda: vector(0, block), lambda: cover(rest, widths, vector))
        else:
            cover(minimum(block, channels - start), widths, vector)

    call.each(window)
