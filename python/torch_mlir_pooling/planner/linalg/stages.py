"""The steps of a linalg plan, and ways to cut one long window into short ones."""

import enum
import math
from dataclasses import dataclass
from typing import TypeAlias

from ...description.axes import Axis, Sliding, whole

# The most taps of a window, or of a factor of one, that are worth unrolling.
SHORT_WINDOW = 32
# An axis that has no short factors is unrolled whole up to here, and no generic unrolls more.
UNROLL_LIMIT = 128
# Past this many taps a window is not factored, and its float sums carry a compensation term.
LONG_WINDOW = 4096
# The stages of a long window that are at most this long do without that term.
LONGEST_PLAIN_STAGE = 1024


class Form(enum.Enum):
    """How one generic reads its taps."""

    MAPS = "a reduction loop per axis, through the indexing maps of a padded copy"
    SHIFTS = "one input per tap, each a shifted slice of a padded copy"
    GATHER = "one clamped `tensor.extract` per tap"
    LOOPS = "`scf.for` over the real taps, inside an all-parallel generic"


@dataclass(frozen=True)
class Stage:
    """One generic, which reduces these windows. They are keyed by the number of their axis."""

    axes: dict[int, Axis]
    form: Form


Stages: TypeAlias = tuple[Stage, ...]


def _largest_divisor(number: int, limit: int) -> int:
    return next(divisor for divisor in range(limit, 0, -1) if number % divisor == 0)


def factors(axis: Sliding, idempotent: bool) -> list[Sliding]:
    """Windows that, applied in turn, have the taps of `axis`. Its size must be constant."""
    kernel, stride = axis.kernel, axis.stride
    assert isinstance(kernel, int) and isinstance(stride, int)
    if kernel <= SHORT_WINDOW or axis.dilation != 1 or axis.covers:
        return [axis]
    # Each is a kernel, a stride and a dilation. First come the blocks that no window's edge cuts.
    block = _largest_divisor(math.gcd(kernel, stride), SHORT_WINDOW)
    steps = [(block, block, 1)] if block > 1 else []
    kernel, stride = kernel // block, stride // block

    root = min(math.isqrt(kernel), SHORT_WINDOW)
    # The groups of a max may overlap, so their number need not divide the kernel.
    groups = root if idempotent else _largest_divisor(kernel, root)
    pitch = kernel // groups
    group = kernel - (groups - 1) * pitch
    # A group starts at every position, which pays only if the windows overlap that much.
    if kernel > SHORT_WINDOW and stride < groups and group <= UNROLL_LIMIT:
        steps += [(group, 1, 1), (groups, stride, pitch)]
    else:
        steps.append((kernel, stride, 1))

    first, *others = steps
    pad_after = axis.overrun if axis.leaves_back else 0
    windows = [Sliding(axis.length, *first, axis.pad_before, pad_after)]
    for step in others:
        windows.append(Sliding(windows[-1].outputs, *step))
    return windows


def folded(length: int) -> list[Sliding]:
    """Windows that reduce a whole axis: its equal pieces onto each other, then the piece left."""
    pieces = _largest_divisor(length, SHORT_WINDOW)
    if pieces < 4 or pieces == length:
        if length <= LONGEST_PLAIN_STAGE:
            return [whole(length)]
        pieces = SHORT_WINDOW
    piece = -(-length // pieces)
    return [Sliding(length, pieces, dilation=piece, pad_after=-length % pieces), whole(piece)]
