"""The simplest pooling that moves the same bytes, so that equal work shares one kernel."""

from dataclasses import dataclass, replace
from typing import Any

from ...description.axes import Axis, Indexed, whole
from ...description.pooling import Pooling, Scatter
from ...description.sizes import Size, product, substitute, symbol


@dataclass(frozen=True)
class Problem:
    """A pooling over buffers laid out as [plane, spatial axes..., channel].

    The one batch dimension counts planes. Symbols are numbered, and a launch supplies their values.
    """

    pooling: Pooling
    channels: Size


class _Numbering(dict[Any, Size]):
    def __missing__(self, handle: Any) -> Size:
        self[handle] = symbol(len(self))
        return self[handle]


def canonical(pooling: Pooling, channels_last: bool) -> tuple[Problem, tuple[Size, ...]]:
    """The problem, and the sizes that its symbols stand for."""
    planes = product(pooling.batch[:-1] if channels_last else pooling.batch)
    channels = pooling.batch[-1] if channels_last else 1
    axes = list(pooling.axes)
    if isinstance(pooling.operation, Scatter):
        # Only the sizes of the two planes matter to a scatter.
        axes = [Indexed(product(pooling.lengths), product(pooling.outputs))]
    elif not pooling.is_fractional:
        axes = _merge_covering([axis for axis in axes if not _is_trivial(axis)] or axes[:1])
        # An index counts along every axis, so those must stay even where nothing is pooled.
        while not pooling.has_indices and len(axes) > 1 and axes[0].is_identity:
            planes = planes * axes.pop(0).length
        while not pooling.has_indices and len(axes) > 1 and axes[-1].is_identity:
            channels = channels * axes.pop().length
    # The number of planes is always a symbol: no kernel gains from knowing it.
    numbering = _Numbering({"planes": symbol(0)})
    problem = Problem(replace(pooling, batch=(symbol("planes"),), axes=tuple(axes)), channels)
    problem = substitute(problem, numbering)
    return problem, (planes, *map(symbol, list(numbering)[1:]))


def _is_trivial(axis: Axis) -> bool:
    return axis.covers and axis.length == 1


def _merge_covering(axes: list[Axis]) -> list[Axis]:
    merged: list[Axis] = []
    for axis in axes:
        if merged and merged[-1].covers and axis.covers:
            merged[-1] = whole(merged[-1].length * axis.length)
        else:
            merged.append(axis)
    return merged
