"""Pointwise ops and concatenations, one position at a time."""

import functools
from collections.abc import Sequence

from ..ops.pointwise import Part
from ..ops.sizes import Size, product
from ..planner.pointwise import PointwisePlan
from .control import repeat
from .epilogue import apply
from .indexing import let
from .kernels.convention import Arguments
from .kernels.finishing import Finisher, Place
from .kernels.memory import Buffer, cover


def emit(plan: PointwisePlan, arguments: Arguments, buffers: Sequence[Buffer]) -> None:
    parts, channels, result = plan.pointwise.parts, plan.pointwise.channels, buffers[-1]
    finisher = Finisher(plan.pointwise.epilogue, buffers[len(parts) : -1], channels)

    def copy(part: Part, source: Buffer, first: Place, at: Size, lanes: int | None) -> None:
        value = apply(part.steps, (source + (first.position * part.channels + at)).load(lanes))
        place = first._replace(channel=first.channel + at)
        finisher.store(value, place, result + (place.position * channels + place.channel))

    def position(number: Size) -> None:
        first = Place(let(number // product(plan.pointwise.lengths)), number, 0)
        for part, source in zip(parts, buffers, strict=False):
            cover(part.channels, plan.widths, functools.partial(copy, part, source, first))
            first = first._replace(channel=first.channel + part.channels)

    repeat(*arguments.units(plan.units), position)
