"""Equal windows a stride apart, seen from the pooling and from its gradient."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from ..sizes import Condition, Size, all_of, ceil_div, equal, maximum, minimum, provably, select
from .axis import Axis, Period, Tap, Taps


@dataclass(frozen=True)
class Sliding(Axis):
    """Equal windows, `stride` apart.

    Declared padding is kept apart from the overhang that `ceil_mode` allows: an average may count
    the first, and never counts the second. A negative pad crops the input.
    """

    kind = "sliding"

    length: Size
    kernel: Size
    stride: Size = 1
    dilation: Size = 1
    pad_before: Size = 0
    pad_after: Size = 0
    ceil_mode: bool = False
    # The first window stays even if it overhangs the padded input.
    keeps_first: bool = False

    @cached_property
    def span(self) -> Size:
        return (self.kernel - 1) * self.dilation + 1

    @cached_property
    def covers(self) -> bool:
        unpadded = self.pad_before == 0 and self.pad_after == 0
        return unpadded and self.dilation == 1 and self.kernel == self.length

    @cached_property
    def outputs(self) -> Size:
        if self.covers:
            return 1
        slack = self.length + self.pad_before + self.pad_after - self.span
        if not self.ceil_mode:
            count = maximum(slack + self.stride, 0) // self.stride
            return maximum(count, 1) if self.keeps_first else count
        count = maximum(slack + 2 * self.stride - 1, 0) // self.stride
        return select(self.start(count - 1) >= self.length, count - 1, count)

    @cached_property
    def overrun(self) -> Size:
        """How far the last window reaches past the input; negative if input is left over."""
        return self.start(self.outputs - 1) + self.span - self.length

    @property
    def sliding(self) -> Sliding:
        return self

    @property
    def kernel_size(self) -> Size:
        return self.kernel

    @property
    def fewest_taps(self) -> int:
        return super().fewest_taps if self.is_padded else self.most_taps or 1

    @property
    def most_advance(self) -> int | None:
        return self.stride if isinstance(self.stride, int) else None

    @property
    def largest_number(self) -> Size:
        pads = maximum(self.pad_before, 0) + maximum(self.pad_after, 0)
        return self.length + pads + self.span + self.stride

    @property
    def shared_taps(self) -> int:
        shared = self.kernel - self.stride
        if isinstance(shared, int) and self.dilation == 1 and not self.covers:
            return max(shared, 0)
        return 0

    @property
    def period(self) -> Period | None:
        numbers = (self.kernel, self.dilation, self.pad_before)
        if isinstance(self.stride, int) and all(isinstance(number, int) for number in numbers):
            return Period(1, self.stride)
        return None

    @property
    def is_identity(self) -> bool:
        return (self.kernel, self.stride, self.pad_before, self.pad_after) == (1, 1, 0, 0)

    @property
    def is_dense(self) -> bool:
        return self.stride == 1

    @property
    def overlaps(self) -> bool:
        return not (self.covers or provably(self.span <= self.stride))

    @property
    def tiles(self) -> bool:
        abut = self.dilation == 1 and self.span == self.stride
        reach_ends = provably(self.overrun >= 0) and provably(self.pad_before >= 0)
        return self.covers or (abut and reach_ends and not self.may_be_empty)

    @property
    def leaves_front(self) -> bool:
        return not provably(self.pad_before <= 0)

    @property
    def leaves_back(self) -> bool:
        return not (provably(self.overrun <= 0) or (self.pad_after == 0 and not self._overhangs))

    @property
    def _overhangs(self) -> bool:
        rounds_up = self.ceil_mode or self.keeps_first
        return rounds_up and self.stride != 1 and not provably(self.overrun <= self.pad_after)

    @property
    def may_be_empty(self) -> bool:
        if not self.is_padded:
            return False
        steps_over_input = self.dilation != 1 and not provably(self.dilation <= self.length)
        widest_pad = maximum(self.pad_before, self.pad_after)
        return steps_over_input or not provably(widest_pad < self.span)

    @property
    def clamps_into_window(self) -> bool:
        return self.dilation == 1 and not self.may_be_empty

    def start(self, output: Size) -> Size:
        return output * self.stride - self.pad_before

    def taps(self, output: Size) -> Taps:
        start = self.start(output)
        if self.dilation == 1 and self.is_padded:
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

    def positions(self, output: int) -> Sequence[int]:
        start, dilation = self.start(output), self.dilation
        assert isinstance(start, int) and isinstance(dilation, int)
        return range(start, start + (self.most_taps or 0) * dilation, dilation)

    def counted(self, output: Size, padding: bool) -> Size:
        if not padding:
            count = self.taps(output).number
            return maximum(count, 1) if self.may_be_empty else count
        if not self._overhangs:
            return self.kernel
        return maximum(self._taps_below(self.length + self.pad_after, self.start(output)), 1)

    def _taps_below(self, limit: Size, start: Size) -> Size:
        return minimum(ceil_div(maximum(limit - start, 0), self.dilation), self.kernel)

    def transposed(self) -> Axis:
        return Transposed(self.outputs, self)

    def same_total_pad(self) -> Size:
        """The padding for `ceil(length / stride)` windows; negative if input is left over."""
        return (ceil_div(self.length, self.stride) - 1) * self.stride + self.span - self.length

    def padded(self, before: Size, after: Size) -> Sliding:
        return replace(self, pad_before=before, pad_after=after)


@dataclass(frozen=True)
class Transposed(Axis):
    """A sliding axis seen from its gradient: the taps of an input are the windows that hold it."""

    kind = "transposed"

    length: Size
    forward: Sliding

    @property
    def outputs(self) -> Size:
        return self.forward.length

    @property
    def may_be_empty(self) -> bool:
        forward = self.forward
        no_gaps = forward.dilation == 1 and provably(forward.stride <= forward.kernel)
        return not (no_gaps and provably(all_of(forward.pad_before >= 0, forward.overrun >= 0)))

    @property
    def most_taps(self) -> int | None:
        most = ceil_div(self.forward.span, self.forward.stride)
        return most if isinstance(most, int) else None

    @property
    def most_advance(self) -> int | None:
        return 1

    @property
    def period(self) -> Period | None:
        forward = self.forward.period
        return forward and Period(forward.inputs, forward.outputs)

    def taps(self, output: Size) -> Taps:
        forward = self.forward
        padded = output + forward.pad_before
        first = ceil_div(maximum(padded - forward.span + 1, 0), forward.stride)
        return Taps(first, minimum(padded // forward.stride + 1, self.length) - first)

    def positions(self, output: int) -> Sequence[int]:
        last = (output + self.forward.pad_before) // self.forward.stride
        assert isinstance(last, int)
        reached = range(last + 1 - (self.most_taps or 0), last + 1)
        return [window for window in reached if output in self.forward.positions(window)]

    def holds(self, output: Size, position: Size) -> Condition:
        if self.forward.dilation == 1:
            return True
        return equal(maximum(output - self.forward.start(position), 0) % self.forward.dilation, 0)


def whole(length: Size) -> Sliding:
    """The axis of a global pooling."""
    return Sliding(length, kernel=length)
