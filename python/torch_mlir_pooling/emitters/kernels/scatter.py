"""Scatters. One thread owns some channels of a plane, and takes their values in order."""

from ...ops.elements import Element
from ...ops.sizes import Shape, Size, all_of, ceil_div, maximum, minimum, select, symbol
from ...planner.kernels.scatter import Bands, ScatterPlan
from ..arithmetic import convert
from ..control import State, branch, fold, repeat, update_if
from ..indexing import as_element, as_size, indices, let
from .invocation import Invocation
from .memory import Buffer, cover
from .sending import Part, Positions, collect


def emit(plan: ScatterPlan, call: Invocation) -> None:
    sources, targets = Positions(0, call.pooling.outputs[0]), Positions(0, call.pooling.lengths[0])

    def blocks(plane: Size, point: Shape, start: Size, stop: Size) -> None:
        first, last = let(start * plan.block), let(minimum(stop * plan.block, call.channels))

        def through_scratch(channel: Size) -> None:
            assert plan.bands
            width = 1 if plan.block == 1 else let(minimum(plan.block, call.channels - channel))
            _in_bands(plan, plan.bands, call, Part(plane, channel, width))

        if plan.bands:
            repeat(first, last, through_scratch, plan.block)
        else:
            result = call.results[0] + (call.result_offset((plane, 0)) + first)
            part = Part(plane, first, let(last - first))
            collect(plan, call, part, sources, targets, result, call.channels)

    call.each_stretch(blocks if call.channels != 1 else lambda plane, *_: blocks(plane, (), 0, 1))


def _in_bands(plan: ScatterPlan, bands: Bands, call: Invocation, part: Part) -> None:
    targets, sources = let(call.pooling.lengths[0]), let(call.pooling.outputs[0])
    capacity, length = let(bands.positions), let(maximum(ceil_div(sources, bands.sections), 1))
    # For each section of the sources, the lowest and the highest index in it.
    extremes = Buffer(call.scratch, Element.I64)
    sums = Buffer((extremes + 2 * bands.sections).pointer, call.pooling.accumulator)

    def measure(start: Size) -> None:
        def position(source: Size, state: State) -> State:
            row = call.second_operand + (call.source_offset((part.plane, source)) + part.channel)

            def widen(lane: Size, found: State) -> State:
                target, (lowest, highest) = as_size((row + lane).load()), map(symbol, found)
                return indices([minimum(lowest, target), maximum(highest, target)])

            return fold(0, part.width, state, widen)

        found = fold(start, minimum(start + length, sources), indices([targets, -1]), position)
        for end, value in enumerate(found):
            (extremes + (start // length * 2 + end)).store(as_element(symbol(value), Element.I64))

    def senders_to(receivers: Positions) -> Positions:
        def section(start: Size, found: State) -> State:
            lowest, highest = (
                as_size((extremes + (start // length * 2 + n)).load()) for n in (0, 1)
            )
            hits = all_of(highest >= receivers.first, lowest < receivers.first + receivers.count)
            first, stop = map(symbol, found)
            end = minimum(start + length, sources)
            return indices([select(hits, minimum(first, start), first), select(hits, end, stop)])

        def search() -> State:
            return fold(0, sources, indices([sources, 0]), section, length)

        first, stop = map(symbol, update_if(capacity < targets, indices([0, sources]), search))
        return Positions(first, maximum(stop - first, 0))

    def band(first: Size) -> None:
        receivers = Positions(first, let(minimum(capacity, targets - first)))
        collect(plan, call, part, senders_to(receivers), receivers, sums, part.width)
        _round(call, part, receivers, sums)

    branch(capacity < targets, lambda: repeat(0, sources, measure, length))
    repeat(0, targets, band, capacity)


def _round(call: Invocation, part: Part, receivers: Positions, sums: Buffer) -> None:
    result = call.results[0] + (call.result_offset((part.plane, receivers.first)) + part.channel)

    def stretch(into: Buffer, totals: Buffer, count: Size) -> None:
        def vector(at: Size, lanes: int | None) -> None:
            (into + at).store(convert((totals + at).load(lanes), totals.element, into.element))

        cover(count, [call.lanes], vector)

    def position(at: Size) -> None:
        stretch(result + at * call.channels, sums + at * part.width, part.width)

    branch(
        part.width >= call.channels,
        lambda: stretch(result, sums, receivers.count * part.width),
        lambda: repeat(0, receivers.count, position),
    )
