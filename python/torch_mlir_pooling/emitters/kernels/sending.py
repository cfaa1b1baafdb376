"""Sending a plane's values to the positions that their indices name."""

from dataclasses import dataclass

from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.sizes import Condition, Size, ceil_div, maximum, minimum, symbol
from ...planner.kernels.scatter import ScatterPlan
from ..arithmetic import add, constant, convert
from ..control import State, branch, either, fold, repeat, update_if
from ..indexing import as_size, index, let
from .convention import INDEX_OUT_OF_RANGE
from .invocation import Invocation
from .memory import Buffer, rarely


@dataclass(frozen=True)
class Part:
    """The `width` channels from `channel` on, in one plane."""

    plane: Size
    channel: Size
    width: Size


@dataclass(frozen=True)
class Positions:
    first: Size
    count: Size


def collect(
    plan: ScatterPlan,
    call: Invocation,
    part: Part,
    senders: Positions,
    receivers: Positions,
    sums: Buffer,
    pitch: Size,
) -> None:
    """Fill `sums`, which has `pitch` elements for each receiver, with what the senders send there.

    Zeroing keeps pace with the sources, so it overlaps with their work and stays in the cache. It
    jumps ahead when an index points further.
    """
    targets, sources, width = let(receivers.count), let(senders.count), part.width
    zero, widths = constant(0, sums.element), (plan.zeroed_lanes, call.lanes)
    batch = let(maximum(plan.zeroed_together * sources // maximum(targets * width, 1), 1))
    pace = let(ceil_div(batch * targets, maximum(sources, 1)))

    def zeroed_up_to(start: Size, count: Size) -> State:
        def one(position: Size) -> None:
            (sums + (start + position) * pitch).fill(width, zero, widths[1:])

        branch(
            width >= pitch,
            lambda: (sums + start * pitch).fill(count * pitch, zero, widths),
            lambda: repeat(0, count, one),
        )
        return [index(start + count)]

    def send(offset: Size, lane: Size, state: State) -> State:
        target = let(as_size((call.second_operand + offset).load()) - receivers.first)
        zeroed = symbol(state[0])

        def deliver() -> State:
            value = convert((call.source + offset).load(), call.source.element, sums.element)
            slot = sums + (target * pitch + lane)
            slot.store(value if plan.unpools else add(slot.load(), value))
            return state

        def out_of_range() -> State:
            if plan.unpools:
                call.status.store(constant(INDEX_OUT_OF_RANGE, Element.I32))
            return state

        def jump() -> State:
            further = zeroed_up_to(zeroed, let(minimum(target + 2 * pace + 1, targets) - zeroed))
            deliver()
            return further

        def beyond() -> State:
            return either(_is_below(target, targets), state, jump, out_of_range)

        return either(rarely(_is_below(target, zeroed)), state, beyond, deliver)

    def position(source: Size, state: State) -> State:
        start = let(call.source_offset((part.plane, senders.first + source)) + part.channel)
        return fold(0, width, state, lambda lane, before: send(start + lane, lane, before))

    def next_batch(first: Size, state: State) -> State:
        zeroed = symbol(state[0])
        state = update_if(zeroed + pace <= targets, state, lambda: zeroed_up_to(zeroed, pace))
        return fold(first, minimum(first + batch, sources), state, position)

    zeroed = symbol(fold(0, sources, [index(0)], next_batch, batch)[0])
    zeroed_up_to(zeroed, let(targets - zeroed))


def _is_below(position: Size, limit: Size) -> Condition:
    """Compared without a sign, a negative position is above any limit."""
    return symbol(arith.cmpi(arith.CmpIPredicate.ult, index(position), index(limit)))
