"""Scatters. One thread owns some channels of a plane, and takes their values in order."""

from ...description.elements import Element
from ...description.sizes import Shape, Size, all_of, ceil_div, maximum, minimum
from ...planner.kernels.scatter import ScatterPlan
from ..arithmetic import add, constant, convert
from ..control import State, branch, either, fold, repeat
from ..indexing import as_element, as_size, let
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

    The positions are zeroed only as the indices reach them, so that they are still in the cache.
    """
    targets, sources = let(call.pooling.lengths[0]), let(call.pooling.outputs[0])
    zero, widths = constant(0, sums.element), (plan.zeroed_lanes, call.lanes)
    step = let(ceil_div(plan.zeroed_ahead, width))

    def zero_positions(start: Size, stop: Size) -> None:
        def one(position: Size) -> None:
            (sums + position * pitch).fill(width, zero, widths[1:])

        branch(
            width >= pitch,
            lambda: (sums + start * pitch).fill((stop - start) * pitch, zero, widths),
            lambda: repeat(start, stop, one),
        )

    def send(offset: Size, lane: Size, state: State) -> State:
        target, zeroed = as_size((call.second_operand + offset).load()), as_size(state[0])

        def deliver() -> None:
            value = convert((call.source + offset).load(), call.source.element, sums.element)
            slot = sums + (target * pitch + lane)
            slot.store(value if plan.unpools else add(slot.load(), value))

        def out_of_range() -> None:
            if plan.unpools:
                call.status.store(constant(INDEX_OUT_OF_RANGE, Element.I32))

        def zero_further() -> State:
            stop = let(maximum(minimum(minimum(target, targets) + step, targets), zeroed))
            zero_positions(zeroed, stop)
            branch(all_of(target >= 0, target < targets), deliver, out_of_range)
            return [as_element(stop, Element.I64)]

        def in_place() -> State:
            deliver()
            return state

        return either(rarely(all_of(target >= 0, target < zeroed)), state, zero_further, in_place)

    def position(source: Size, state: State) -> State:
        start = let(call.source_offset((plane, source)) + channel)
        return fold(0, width, state, lambda lane, before: send(start + lane, lane, before))

    (zeroed,) = fold(0, sources, [as_element(0, Element.I64)], position)
    zero_positions(as_size(zeroed), targets)
