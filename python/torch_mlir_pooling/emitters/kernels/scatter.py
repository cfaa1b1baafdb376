"""Scatters. One thread owns some channels of a plane, and takes their values in order."""

from torch_mlir.dialects import arith

from ...description.elements import Element
from ...description.sizes import Condition, Shape, Size, ceil_div, maximum, minimum, symbol
from ...planner.kernels.scatter import ScatterPlan
from ..arithmetic import add, constant, convert
from ..control import State, branch, either, fold, repeat, update_if
from ..indexing import as_size, index, let
from .convention import INDEX_OUT_OF_RANGE
from .invocation import Invocation
from .memory import Buffer, cover, rarely


def emit(plan: ScatterPlan, call: Invocation) -> None:
    def blocks(plane: Size, point: Shape, start: Size, stop: Size) -> None:
        first, last = let(start * plan.block), let(minimum(stop * plan.block, call.channels))
        if plan.sums_in_scratch:
            repeat(first, last, lambda channel: through_scratch(plane, channel), plan.block)
        else:
            result = call.results[0] + (call.result_offset((plane, 0)) + first)
            _collect(plan, call, plane, first, let(last - first), result, call.channels)

    def through_scratch(plane: Size, channel: Size) -> None:
        sums = Buffer(call.scratch, call.pooling.accumulator)
        width = 1 if plan.block == 1 else let(minimum(plan.block, call.channels - channel))
        _collect(plan, call, plane, channel, width, sums, width)
        result = call.results[0] + (call.result_offset((plane, 0)) + channel)

        def rounded(into: Buffer, totals: Buffer, count: Size) -> None:
            def vector(at: Size, lanes: int | None) -> None:
                (into + at).store(convert((totals + at).load(lanes), totals.element, into.element))

            cover(count, [call.lanes], vector)

        targets = call.pooling.lengths[0]
        branch(
            width >= call.channels,
            lambda: rounded(result, sums, targets * width),
            lambda: repeat(
                0,
                targets,
                lambda at: rounded(result + at * call.channels, sums + at * width, width),
            ),
        )

    call.each_stretch(blocks if call.channels != 1 else lambda plane, *_: blocks(plane, (), 0, 1))


def _collect(
    plan: ScatterPlan,
    call: Invocation,
    plane: Size,
    channel: Size,
    width: Size,
    sums: Buffer,
    pitch: Size,
) -> None:
    """Send the values of `width` channels from `channel` on to `sums`, `pitch` for each position.

    Zeroing keeps pace with the sources, so it overlaps with their work and stays in the cache. It
    jumps ahead when an index points further.
    """
    targets, sources = let(call.pooling.lengths[0]), let(call.pooling.outputs[0])
    zero, widths = constant(0, sums.element), (plan.zeroed_lanes, call.lanes)
    batch = let(maximum(plan.zeroed_lanes * sources // maximum(targets * width, 1), 1))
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
        target, zeroed = as_size((call.second_operand + offset).load()), symbol(state[0])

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
        start = let(call.source_offset((plane, source)) + channel)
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
