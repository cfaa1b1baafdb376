"""Channels first, rows that many windows share: pool each source row once, into scratch.

The results of a band of rows then only have to combine rows of that scratch.
"""

from ...description.axes import Sliding
from ...description.elements import Element
from ...description.sizes import Shape, Size, minimum
from ..arithmetic import constant
from ..control import State, branch, repeat
from ..indexing import as_size, let
from ..window_loops import fold_window
from .bank import Bank, Banked, joined
from .chunks import Chunk, each_chunk
from .frame import Frame
from .memory import Buffer


def emit(frame: Frame) -> None:
    plan, lanes = frame.plan, frame.plan.lanes
    *outer, axis, _ = frame.pooling.gathering_axes
    one_row = Sliding(axis.length, kernel=1)
    suspect = Buffer.on_stack(1, Element.I32)

    def band(chunk: Chunk, point: Shape) -> None:
        depth, start = point[:-1], let(point[-1] * plan.block)
        stop = let(minimum(start + plan.block, axis.outputs))
        # Without dilation, neither end of a window ever moves back.
        low, high = let(axis.taps(start).first), let(sum(axis.taps(stop - 1)))
        columns = chunk.result_columns
        partials = Buffer(frame.scratch, chunk.reducer.accumulators[0])
        reducer = Banked(frame.pooling, chunk.reducer, len(columns))

        def slots(row: Size) -> list[Buffer]:
            first = partials + (row - low) * (len(columns) * lanes)
            return [first + column for column in columns]

        def source_row(row: Size) -> None:
            def save(bank: Bank) -> None:
                for slot, value in zip(slots(row), joined(bank), strict=True):
                    slot.store(value)

            chunk.reduce(
                [*outer, one_row],
                (*depth, row),
                save,
                lambda: suspect.store(constant(1, Element.I32)),
            )

        def result_row(row: Size) -> None:
            def read(position: Shape) -> State:
                return [slot.load(lanes) for slot in slots(position[0])]

            chunk.store(
                (*depth, row), reducer.split(fold_window(reducer, [axis], [row], read, lanes))
            )

        suspect.store(constant(0, Element.I32))
        repeat(low, high, source_row)
        branch(
            as_size(suspect.load()) < 1,
            lambda: repeat(start, stop, result_row),
            lambda: repeat(start, stop, lambda row: chunk.redo((*depth, row))),
        )

    each_chunk(frame, band)
