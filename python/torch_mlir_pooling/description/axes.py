"""How the windows lie along one spatial axis.

Every kind of axis answers the same questions. It has `length` inputs and `outputs` windows. A
window's *taps* are the positions that it covers, `dilation` apart, and a tap is *real* when it lies
inside the input.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias

from .sizes import Condition, Size, all_of, ceil_div, equal, maximum, minimum, provably, select


class Taps(NamedTuple):
    """The real taps of one window. A count below one means that there are none."""

    first: Size
    number: Size


class Tap(NamedTuple):
    """A position that is always safe to read, and whether it belongs to the window."""

    position: Size
    real: Condition


class _Windows:
    """What follows from `taps`, for axes that know no shorter way."""

    dilation: Size = 1
    covers = False
    may_be_empty = False

    length: Size

    def taps(self, output: Size) -> Taps:
        raise NotImplementedError

    def tap(self, output: Size, number: int) -> Tap:
        first, count = self.taps(output)
        real = True if number == 0 and not self.may_be_empty else count > number
        position = first + number if real is True else minimum(first + number, self.length - 1)
        return Tap(position, all_of(real, self.holds(output, position)))

    def holds(self, output: Size, position: Size) -> Condition:
        """Whether a position within `taps(output)` counts."""
        return True

    def counted(self, output: Size, padding: bool) -> Size:
        """This axis's share of an average's divisor."""
        return self.taps(output).number


@dataclass(frozen=True)
class Sliding:
    """Equal windows, `stride` apart.

    Declared padding is kept apart from the overhang that `ceil_mode` allows: an average may count
    the first, and never counts the second. A negative pad crops the input.
    """

    length: Size
    kernel: Size
    stride: Size = 1
    dilation: Size = 1
    pad_before: Size = 0
    pad_after: Size = 0
    ceil_mode: bool = False

    @cached_property
    def span(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1

    @cached_property
    def covers(self) -> bool:
        """One window holds the whole axis and nothing else."""
        unpadded = self.pad_before == 0 and self.pad_after == 0
        return unpadded and self.dilation == 1 and self.kernel == self.length

    @cached_property
    def outputs(self) -> Size:
        if self.covers:
            return 1
        slack = self.length + self.pad_before + self.pad_after - self.span
        if not self.ceil_mode:
            return maximum(slack + self.stride, 0) // self.stride
        count = maximum(slack + 2 * self.stride - 1, 0) // self.stride
        return select(self.start(count - 1) >= self.length, count - 1, count)

    @cached_property
    def overrun(self) -> Size:
        """How far the last window reaches past the input; negative if input is left over."""
        return self.start(self.outputs - 1) + self.span - self.length

    @property
    def leaves_front(self) -> bool:
        return not provably(self.pad_before <= 0)

    @property
    def leaves_back(self) -> bool:
        return not (provably(self.overrun <= 0) or (self.pad_after == 0 and not self._overhangs))

    @property
    def _overhangs(self) -> bool:
        return self.ceil_mode and self.stride != 1 and not provably(self.overrun <= self.pad_after)

    @property
    def may_be_empty(self) -> bool:
        if not (self.leaves_front or self.leaves_back):
            return False
        steps_over_input = self.dilation != 1 and not provably(self.dilation <= self.length)
        widest_pad = maximum(self.pad_before, self.pad_after)
        return steps_over_input or not provably(widest_pad < self.span)

    @property
    def most_taps(self) -> int | None:
        """The number of taps that `tap` enumerates, if it is known."""
        return self.kernel if isinstance(self.kernel, int) else None

    def start(self, output: Size) -> Size:
        return output * self.stride - self.pad_before

    def taps(self, output: Size) -> Taps:
        start = self.start(output)
        if self.dilation == 1 and (self.leaves_front or self.leaves_back):
            first = maximum(start, 0) if self.leaves_front else start
            stop = start + self.kernel
            return Taps(first, (minimum(stop, self.length) if self.leaves_back else stop) - first)
        skipped = ceil_div(maximum(-start, 0), self.dilation) if self.leaves_front else 0
        inside = self._taps_below(self.length, start) if self.leaves_back else self.kernel
        return Taps(start + skipped * self.dilation, inside - skipped)

    def tap(self, output: Size, number: int) -> Tap:
        wanted = self.start(output) + number * self.dilation
        position, checks = wanted, []
        if not provably(self.pad_before <= number * self.dilation):
            position = maximum(position, 0)
            checks.append(wanted >= 0)
        behind = (self.kernel - 1 - number) * self.dilation
        if self.leaves_back and not provably(self.overrun <= behind):
            position = minimum(position, self.length - 1)
            checks.append(wanted < self.length)
        return Tap(position, all_of(*checks))

    def holds(self, output: Size, position: Size) -> Condition:
        return True

    def counted(self, output: Size, padding: bool) -> Size:
        if not padding:
            count = self.taps(output).number
            return maximum(count, 1) if self.may_be_empty else count
        if not self._overhangs:
            return self.kernel
        return maximum(self._taps_below(self.length + self.pad_after, self.start(output)), 1)

    def _taps_below(self, limit: Size, start: Size) -> Size:
        return minimum(ceil_div(maximum(limit - start, 0), self.dilation), self.kernel)

    def same_total_pad(self) -> Size:
        """The padding for `ceil(length / stride)` windows; negative if input is left over."""
        return (ceil_div(self.length, self.stride) - 1) * self.stride + self.span - self.length

    def padded(self, before: Size, after: Size) -> Sliding:
        return replace(self, pad_before=before, pad_after=after)


@dataclass(frozen=True)
class Adaptive(_Windows):
    """`outputs` windows that share the axis as evenly as whole taps allow."""

    length: Size
    outputs: Size

    @property
    def most_taps(self) -> int | None:
        if not (isinstance(self.length, int) and isinstance(self.outputs, int)):
            return None
        longest = self.length + self.outputs - math.gcd(self.length, self.outputs)
        return -(-longest // self.outputs) if self.outputs else 0

    def taps(self, output: Size) -> Taps:
        first = output * self.length // self.outputs
        return Taps(first, ceil_div((output + 1) * self.length, self.outputs) - first)


@dataclass(frozen=True)
class Fractional(_Windows):
    """Equal windows whose starts a random sample decides.

    The start is float arithmetic on an operand, so an emitter supplies it for the window at hand.
    """

    length: Size
    outputs: Size
    kernel: Size
    start: Size = 0

    @property
    def most_taps(self) -> int | None:
        return self.kernel if isinstance(self.kernel, int) else None

    def taps(self, output: Size) -> Taps:
        return Taps(self.start, self.kernel)


@dataclass(frozen=True)
class Transposed(_Windows):
    """A sliding axis seen from its gradient: the taps of an input are the windows that hold it."""

    length: Size
    forward: Sliding

    may_be_empty = True

    @property
    def outputs(self) -> Size:
        return self.forward.length

    @property
    def most_taps(self) -> int | None:
        most = ceil_div(self.forward.span, self.forward.stride)
        return most if isinstance(most, int) else None

    def taps(self, output: Size) -> Taps:
        forward = self.forward
        padded = output + forward.pad_before
        first = ceil_div(maximum(padded - forward.span + 1, 0), forward.stride)
        return Taps(first, minimum(padded // forward.stride + 1, self.length) - first)

    def holds(self, output: Size, position: Size) -> Condition:
        if self.forward.dilation == 1:
            return True
        return equal(maximum(output - self.forward.start(position), 0) % self.forward.dilation, 0)


@dataclass(frozen=True)
class Neighbourhood(_Windows):
    """The positions from `nearest` to `farthest` past an output's proportional place."""

    length: Size
    outputs: Size
    nearest: Size = 0
    farthest: Size = 0

    may_be_empty = True
    most_taps = None

    def place(self, output: Size) -> Size:
        return output * self.length // self.outputs

    def taps(self, output: Size) -> Taps:
        first = maximum(self.place(output) + self.nearest, 0)
        return Taps(first, minimum(self.place(output) + self.farthest + 1, self.length) - first)


Axis: TypeAlias = Sliding | Adaptive | Fractional | Transposed | Neighbourhood


def is_identity(axis: Axis) -> bool:
    return isinstance(axis, Sliding) and (
        (axis.kernel, axis.stride, axis.pad_before, axis.pad_after) == (1, 1, 0, 0)
    )


def whole(length: Size) -> Sliding:
    """The axis of a global pooling."""
    return Sliding(length, kernel=length)


def adaptive(length: Size, outputs: Size) -> Axis:
    """An adaptive axis, as a sliding one where its windows are all alike."""
    if outputs == 1:
        return whole(length)
    if provably(all_of(length > 0, outputs > 0)) and length % outputs == 0:
        return Sliding(length, kernel=length // outputs, stride=length // outputs)
    return Adaptive(length, outputs)


def transpose(axis: Axis) -> Axis:
    """The axis whose windows gather what the windows of `axis` spread."""
    if isinstance(axis, Sliding):
        return Transposed(axis.outputs, axis)
    assert isinstance(axis, Adaptive), "only sliding and adaptive windows are known in advance"
    # floor(o*L/O) <= t < ceil((o+1)*L/O) is symmetric in (o, O) and (t, L).
    return Adaptive(axis.outputs, axis.length)
