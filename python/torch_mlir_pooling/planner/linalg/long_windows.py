"""Ways to cut one long window into short ones."""

import math

from ...ops.axes import Sliding, whole
from ..targets.linalg_tuning import LinalgTuning


def _largest_divisor(number: int, limit: int) -> int:
    return next(divisor for divisor in range(limit, 0, -1) if number % divisor == 0)


def factors(axis: Sliding, is_max: bool, tuning: LinalgTuning) -> list[Sliding]:
    """Windows that, applied in turn, have the taps of `axis`. Its kernel must be constant."""
    kernel, stride = axis.kernel, axis.stride
    assert isinstance(kernel, int) and isinstance(stride, int)
    if kernel <= tuning.short_window or axis.dilation != 1 or axis.covers:
        return [axis]
    # A step is a kernel, a stride and a dilation. The first reduces blocks of neighbouring inputs
    # that every window holds either whole or not at all.
    block = _largest_divisor(math.gcd(kernel, stride), tuning.short_window)
    steps = [(block, block, 1)] if block > 1 else []
    kernel, stride = kernel // block, stride // block

    # What is left of the window is a number of groups of neighbours, each near the root of its
    # length. The groups of a max may overlap, so their number need not divide the kernel.
    root = min(math.isqrt(kernel), tuning.short_window)
    groups = root if is_max else _largest_divisor(kernel, root)
    pitch = kernel // groups
    group = kernel - (groups - 1) * pitch
    # A group is reduced at every position, which pays only if the windows overlap that much.
    if kernel > tuning.short_window and stride < groups and group <= tuning.unroll_limit:
        steps += [(group, 1, 1), (groups, stride, pitch)]
    else:
        steps.append((kernel, stride, 1))

    first, *others = steps
    pad_after = axis.overrun if axis.leaves_back else 0
    windows = [Sliding(axis.length, *first, axis.pad_before, pad_after)]
    for step in others:
        windows.append(Sliding(windows[-1].outputs, *step))
    return windows


def folded(length: int, tuning: LinalgTuning) -> list[Sliding]:
    """Windows that reduce a whole axis: its equal pieces onto each other, then the piece left."""
    pieces = _largest_divisor(length, tuning.short_window)
    if pieces < tuning.shortest_step or pieces == length:
        if length <= tuning.longest_plain_step:
            return [whole(length)]
        pieces = tuning.short_window
    piece = -(-length // pieces)
    return [Sliding(length, pieces, dilation=piece, pad_after=-length % pieces), whole(piece)]
