"""The windows of a block, which reuse each other's partial results."""

import functools
from collections.abc import Callable

from ...planner.kernels.blocks import Window
from ..control import State
from ..reducers import Reducer


def sharing_windows(
    reducer: Reducer, read: Callable[[int], State], lanes: int
) -> Callable[[Window], State]:
    """A function that combines a window's taps. Call it for a block's windows in order."""
    tap = functools.cache(read)

    @functools.cache
    def back_to(first: int, pivot: int) -> State:
        is_last = first + 1 == pivot
        return tap(first) if is_last else reducer.combine(tap(first), back_to(first + 1, pivot))

    @functools.cache
    def on_to(pivot: int, stop: int) -> State:
        is_last = pivot + 1 == stop
        return tap(pivot) if is_last else reducer.combine(on_to(pivot, stop - 1), tap(stop - 1))

    def combined(window: Window) -> State:
        first, pivot, stop = window
        if first == stop:
            return reducer.identity(lanes)
        before = back_to(first, pivot)
        return before if pivot == stop else reducer.combine(before, on_to(pivot, stop))

    return combined
