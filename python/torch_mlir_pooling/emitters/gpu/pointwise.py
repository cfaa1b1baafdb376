"""Pointwise ops and concatenations, one word to a thread."""

import functools

from ...ops.pointwise import Part
from ...ops.sizes import all_of, product, unflatten
from ...planner.gpu.pointwise import ElementsPlan
from ..arithmetic import add
from ..control import branch
from ..epilogue import apply
from ..indexing import let
from ..kernels.finishing import Finisher, Place
from .memory import View
from .threads import Thread


def emit(plan: ElementsPlan, thread: Thread) -> None:
    pointwise, parts = plan.pointwise, plan.pointwise.parts
    finisher = Finisher(pointwise.epilogue, thread.buffers[len(parts) : -1], pointwise.channels)
    plane = let(product(pointwise.lengths))
    positions, offset = let(pointwise.batch * plane), let(thread.in_grid * (plan.lanes or 1))
    position, channel = map(let, unflatten(offset, (positions, pointwise.channels)))

    def copy(part: Part, source: View, first: int) -> None:
        source += position * part.channels + (channel - first)
        size = positions * part.channels
        addends = ((source + n * size).load(plan.lanes) for n in range(plan.addends))
        value = apply(part.steps, functools.reduce(add, addends))
        place = Place(position // plane, position, channel)
        finisher.store(value, place, thread.buffers[-1] + offset)

    first = 0
    for part, source in zip(parts, thread.buffers, strict=False):
        is_mine = len(parts) == 1 or all_of(channel >= first, channel < first + part.channels)
        branch(all_of(position < positions, is_mine), functools.partial(copy, part, source, first))
        first += part.channels
