"""Windows that a rule spaces unevenly."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

from ..sizes import Size, all_of, ceil_div, maximum, provably
from .axis import Axis, Taps
from .sliding import Sliding, whole


@dataclass(frozen=True)
class Adaptive(Axis):
    """`outputs` windows that share the axis as evenly as whole taps allow."""

    kind = "adaptive"

    length: Size
    outputs: Size

    @property
    def most_taps(self) -> int | None:
        if not (isinstance(self.length, int) and isinstance(self.outputs, int)):
            return None
        longest = self.length + self.outputs - math.gcd(self.length, self.outputs)
        return -(-longest // self.outputs) if self.outputs else 0

    @property
    def fewest_taps(self) -> int:
        fewest = self.length // maximum(self.outputs, 1)
        return max(fewest, 1) if isinstance(fewest, int) else 1

    @property
    def most_advance(self) -> int | None:
        most = ceil_div(self.length, maximum(self.outputs, 1))
        return most if isinstance(most, int) else None

    @property
    def overlaps(self) -> bool:
        return False

    @property
    def tiles(self) -> bool:
        return True

    def taps(self, output: Size) -> Taps:
        first = output * self.length // self.outputs
        return Taps(first, ceil_div((output + 1) * self.length, self.outputs) - first)

    def transposed(self) -> Axis:
        # floor(o*L/O) <= t < ceil((o+1)*L/O) is symmetric in (o, O) and (t, L).
        return Adaptive(self.outputs, self.length)


@dataclass(frozen=True)
class Fractional(Axis):
    """Equal windows whose starts a random sample decides.

    The start is float arithmetic on an operand, so an emitter supplies it for the window at hand.
    """

    kind = "fractional"

    length: Size
    outputs: Size
    kernel: Size
    start: Size = 0

    @property
    def kernel_size(self) -> Size:
        return self.kernel

    def taps(self, output: Size) -> Taps:
        return Taps(self.start, self.kernel)

    def starting_at(self, start: Size) -> Axis:
        return replace(self, start=start)


def adaptive(length: Size, outputs: Size) -> Axis:
    """An adaptive axis, as a sliding one where its windows are all alike."""
    if outputs == 1:
        return whole(length)
    if provably(all_of(length > 0, outputs > 0)) and length % outputs == 0:
        return Sliding(length, kernel=length // outputs, stride=length // outputs)
    return Adaptive(length, outputs)
