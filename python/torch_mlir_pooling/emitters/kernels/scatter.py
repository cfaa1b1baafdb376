"""Scatters. One thread owns a plane's block of channels and takes its values in order."""

from collections.abc import Callable

from ...description.elements import Element
from ...description.pooling import Scatter
from ...description.sizes import Shape, Size, all_of, minimum
from ..arithmetic import add, constant, convert
from ..control import branch, repeat
from ..indexing import as_size, let
from .frame import Frame
from .memory import Buffer, strips

INDEX_OUT_OF_RANGE = 1


def emit(frame: Frame) -> None:
    pooling, channels, block = frame.pooling, frame.channels, frame.plan.block
    assert isinstance(pooling.operation, Scatter)
    unpools, element = pooling.operation.unpool, pooling.element
    targets, sources = let(pooling.lengths[0]), let(pooling.outputs[0])

    def out_of_range() -> None:
        frame.status.store(constant(INDEX_OUT_OF_RANGE, Element.I32))

    def plane_block(plane: Size, point: Shape) -> None:
        start = let(point[0] * block)
        width = 1 if channels == 1 else let(minimum(block, channels - start))
        result = frame.results[0] + (frame.result_offset((plane, 0)) + start)

        def each_row(count: Size, body: Callable[[Size, Size], None]) -> None:
            """Visit the stretches that this block has of `count` positions."""
            if channels == 1:
                body(0, count)
            else:
                repeat(0, count, lambda position: body(position, width))

        def collect(sums: Buffer, spacing: Size, low: Size, count: Size) -> None:
            """Send the values that are meant for `count` positions from `low` on."""
            each_row(count, lambda position, length: (sums + position * spacing).clear(length))

            def send(source: Size, channel: Size) -> None:
                offset = let(frame.source_offset((plane, source)) + start + channel)
                target = as_size((frame.companion + offset).load())

                def deliver() -> None:
                    value = convert((frame.source + offset).load(), element, sums.element)
                    slot = sums + ((target - low) * spacing + channel)
                    slot.store(value if unpools else add(slot.load(), value))

                arrives = all_of(target >= low, target < low + count)
                branch(arrives, deliver, out_of_range if unpools else lambda: None)

            repeat(
                0, sources, lambda source: repeat(0, width, lambda channel: send(source, channel))
            )

        if unpools or not frame.plan.scratch_bytes:
            collect(result, channels, 0, targets)
            return
        sums = Buffer(frame.scratch, element.widened)
        capacity = frame.plan.scratch_bytes // (sums.width * block)

        def band(low: Size) -> None:
            def round_row(position: Size, length: Size) -> None:
                def strip(at: Size, lanes: int | None) -> None:
                    total = (sums + (position * block + at)).load(lanes)
                    (result + ((low + position) * channels + at)).store(
                        convert(total, sums.element, element)
                    )

                strips(length, (frame.plan.lanes,), strip)

            count = let(minimum(capacity, targets - low))
            collect(sums, block, low, count)
            each_row(count, round_row)

        repeat(0, targets, band, capacity)

    frame.each(plane_block)
