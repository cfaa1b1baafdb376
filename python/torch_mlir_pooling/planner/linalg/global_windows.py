"""The stages of a pooling whose one window covers the plane."""

import math
from collections.abc import Sequence

from ...ops.axes import Sliding, whole
from .long_windows import folded
from .stages import Form, Request, Stage, Stages


def global_stages(request: Request) -> Stages:
    """One reduction, unless several are faster or more accurate."""
    planes = math.prod(size for size in request.pooling.batch if isinstance(size, int))
    has_few_planes = request.taps(request.outside_in) > max(planes, request.tuning.short_window)
    if request.tuning.spreads_reductions and has_few_planes:
        return _for_threads(request)
    static = [n for n, axis in enumerate(request.axes) if isinstance(axis.length, int)]
    dynamic = [n for n in range(len(request.axes)) if n not in static]
    if static and dynamic and not request.is_max:
        # A sum of unknown length needs compensation, so get the static axes out of its way first.
        together = request.taps(static) <= request.tuning.longest_plain_step
        groups = [static] if together else [[number] for number in static]
        return tuple(request.stage(numbers, Form.WINDOW) for numbers in (*groups, dynamic))
    if dynamic or not _gains_from_steps(request):
        return request.at_once(Form.WINDOW)
    return tuple(_in_steps(request))


def _for_threads(request: Request) -> Stages:
    """A result has one thread, so few planes are reduced an axis at a time, from the last."""
    tuning = request.tuning
    lengths = {n: axis.length for n, axis in enumerate(request.axes) if axis.length != 1}
    stages = []
    for number, length in reversed(lengths.items()):
        if length > tuning.longest_serial_axis if isinstance(length, int) else len(lengths) == 1:
            block = math.isqrt(length) if isinstance(length, int) else tuning.longest_serial_axis
            blocks = Sliding(length, block, block, pad_after=block - 1)
            stages.append(request.stage_of({number: blocks}, Form.LOOPS))
            length = blocks.outputs
        stages.append(request.stage_of({number: whole(length)}, Form.LOOPS))
    return tuple(stages)


def _fills_vectors(request: Request, numbers: Sequence[int]) -> bool:
    return request.taps(numbers) % request.tuning.reduction_lanes == 0


def _gains_from_steps(request: Request) -> bool:
    """Whether one reduction over a static plane would be scalar: odd in size, or compensated."""
    tuning, numbers = request.tuning, request.outside_in
    if not (request.vectors_run_along_row and request.in_any_order):
        return False
    taps = request.taps(numbers)
    if request.sums_floats and taps > tuning.longest_plain_sum:
        return True
    is_wide = taps > tuning.short_window and request.taps(numbers[-1:]) >= tuning.shortest_step
    return is_wide and not (request.is_small or _fills_vectors(request, numbers))


def _in_steps(request: Request) -> list[Stage]:
    """Reduce along the innermost axis and across the others in separate stages."""
    *outer, row = request.outside_in
    longest = request.tuning.longest_plain_step
    if request.taps(outer) == 1:
        return _in_pieces(request, row)
    along = _along(request, row)
    if request.is_short(request.axes[number] for number in outer):
        return [request.stage(outer, Form.SLICES), *along]
    if request.taps(outer) <= longest:
        across = [request.stage(outer, Form.WINDOW)]
    else:
        across = [stage for number in outer for stage in _along(request, number)]
    # Rows that fill whole vectors are reduced fastest one by one, and others by adding row to row.
    rows_first = _fills_vectors(request, [row]) and request.taps([row]) <= longest
    return along + across if rows_first else across + along


def _along(request: Request, number: int) -> list[Stage]:
    """Reduce one axis, with no stage so long that it needs compensation."""
    length = request.taps([number])
    if length > request.tuning.longest_plain_step:
        return _in_pieces(request, number)
    return [request.stage([number], Form.WINDOW)] if length > 1 else []


def _in_pieces(request: Request, number: int) -> list[Stage]:
    """Reduce one axis by first folding it onto itself."""
    return [
        request.stage_of({number: window}, Form.WINDOW if window.covers else Form.SLICES)
        for window in folded(int(request.taps([number])), request.tuning)
    ]
