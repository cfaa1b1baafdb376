"""The last thing that a kernel does with a value: its epilogue, and the store."""

from collections.abc import Sequence
from typing import NamedTuple

from torch_mlir import ir

from ...ops.epilogue import Epilogue, Operand, Spread, operands_of
from ...ops.sizes import Size
from ..arithmetic import lanes_of
from ..epilogue import apply
from .memory import Buffer


class Place(NamedTuple):
    """Where a vector along the channels starts. `position` counts through the whole batch."""

    item: Size
    position: Size
    channel: Size


class Finisher:
    """`operands` are what the epilogue reads, with their `channels` last in memory."""

    def __init__(self, epilogue: Epilogue, operands: Sequence[Buffer], channels: Size) -> None:
        self._epilogue, self._channels = epilogue, channels
        self._operands = dict(zip(operands_of(epilogue), operands, strict=True))

    def store(self, value: ir.Value, place: Place, into: Buffer) -> None:
        rows = {Spread.CHANNELS: 0, Spread.PLANES: place.item, Spread.ELEMENTS: place.position}

        def read(operand: Operand) -> ir.Value:
            offset = rows[operand.spread] * self._channels + place.channel
            return (self._operands[operand] + offset).load(lanes_of(value))

        into.store(apply(self._epilogue, value, read))
