"""The simplest pooling that moves the same bytes, so that equal work shares one kernel."""

from dataclasses import dataclass, replace

from ...ops.axes import Axis, Indexed, whole
from ...ops.elements import Element
from ...ops.epilogue import elements_read, operands_of
from ...ops.pooling import Pooling, Scatter
from ...ops.sizes import Size, product, substitute, symbol, symbols_in

_PLANES = object()


@dataclass(frozen=True)
class Problem:
    """A pooling over buffers laid out as [plane, spatial axes..., channel].

    The one batch dimension counts planes. Symbols are numbered, and a launch supplies their values.
    The steps' operands have a value for each of the original channels, which are the `features`.
    Those are the `channels` too, or else each has `planes_per_feature` planes in a row.
    """

    pooling: Pooling
    channels: Size
    features: Size = 1
    planes_per_feature: Size | None = 1

    @property
    def symbols(self) -> int:
        return len(symbols_in(self))

    @property
    def operands(self) -> tuple[Element, ...]:
        """The source, a scatter's indices or fractional samples, and then what the steps read."""
        pooling = self.pooling
        second = pooling.element if pooling.is_fractional else Element.I64
        own = (pooling.source_element, second)[: pooling.operand_count]
        return own + elements_read(pooling.prologue + pooling.epilogue)


def canonical(pooling: Pooling, channels_last: bool) -> tuple[Problem, tuple[Size, ...]]:
    """The problem, and the sizes that its symbols stand for."""
    planes = product(pooling.batch[:-1] if channels_last else pooling.batch)
    channels = pooling.batch[-1] if channels_last else 1
    axes = list(pooling.axes)
    features = pooling.batch[-1] if operands_of(pooling.prologue + pooling.epilogue) else 1
    has_features_last = features != 1 and channels != 1
    slices: Size = 1
    if isinstance(pooling.operation, Scatter):
        # Only the sizes of the two planes matter to a scatter.
        axes = [Indexed(product(pooling.lengths), product(pooling.outputs))]
        pooling = replace(pooling, operation=Scatter(pooling.operation.unpool))
    elif not pooling.is_fractional:
        axes = _merge_covering([axis for axis in axes if not _is_trivial(axis)] or axes[:1])
        # An index counts along every axis, so those must stay even where nothing is pooled.
        while not pooling.has_indices and len(axes) > 1 and axes[0].is_identity:
            slices = slices * axes.pop(0).length
        keeps_last = pooling.has_indices or has_features_last
        while not keeps_last and len(axes) > 1 and axes[-1].is_identity:
            channels = channels * axes.pop().length
    # The number of planes is always a symbol: no kernel gains from knowing it.
    pooling = replace(pooling, batch=(symbol(_PLANES),), axes=tuple(axes))
    problem = Problem(pooling, channels)
    if features != 1:
        problem = Problem(pooling, channels, features, None if has_features_last else slices)
    handles = symbols_in(problem)
    sizes = tuple(planes * slices if h is _PLANES else symbol(h) for h in handles)
    return substitute(problem, {handle: symbol(n) for n, handle in enumerate(handles)}), sizes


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
