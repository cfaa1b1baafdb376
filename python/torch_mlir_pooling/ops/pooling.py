"""The description of one pooling.

Dimensions are in *logical* order: the batch dimensions (channels among them), then the spatial
axes. Where they lie in memory is a property of each operand, not of the pooling.
"""

from __future__ import annotations

import enum
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from .axes import Axis, Fractional
from .elements import Element
from .epilogue import Dequantize, Epilogue, element_after
from .sizes import Shape, Size


class Numbering(enum.Enum):
    """What an index counts."""

    PLANE = "row-major within one plane"
    TENSOR = "row-major within the whole tensor"
    TENSOR_COLUMNS = "column-major within a plane, after all earlier planes"


@dataclass(frozen=True)
class Average:
    count_padding: bool = False
    divisor: Size | None = None
    # That of stored integers. Their average is then an f32, which counts the steps from there.
    zero_point: int | None = None


@dataclass(frozen=True)
class Max:
    """The largest tap and, with `indices`, where the first such tap or the last NaN is."""

    indices: Numbering | None = None


@dataclass(frozen=True)
class Norm:
    order: float


@dataclass(frozen=True)
class AverageGradient:
    """The gradient of an average: each window hands its share to its taps."""

    average: Average


@dataclass(frozen=True)
class Scatter:
    """One value a window, sent to the position that its index names.

    The gradient of a max adds repeats and ignores an index outside the plane. Unpooling keeps the
    last repeat and refuses such an index. `within_windows` promises that each index lies in its
    own window.
    """

    unpool: bool = False
    indices: Numbering = Numbering.PLANE
    within_windows: bool = False


Operation: TypeAlias = Average | Max | Norm | AverageGradient | Scatter


@dataclass(frozen=True)
class Pooling:
    """A pooling, or its gradient. The axes always describe the forward direction.

    The operands are the source, then the indices of a `Scatter` or the samples of fractional axes.
    Each tap goes through the `prologue`, which leaves an `element`, and each result through the
    `epilogue`. `filler` is the value in the borders of `Bordered` axes, unless it changes nothing.
    """

    operation: Operation
    batch: Shape
    axes: tuple[Axis, ...]
    element: Element
    prologue: Epilogue = ()
    epilogue: Epilogue = ()
    filler: float | None = None

    @property
    def is_backward(self) -> bool:
        return isinstance(self.operation, AverageGradient | Scatter)

    @property
    def is_fractional(self) -> bool:
        return self.axes[0].kind == Fractional.kind

    @property
    def has_indices(self) -> bool:
        return isinstance(self.operation, Max) and self.operation.indices is not None

    @property
    def operand_count(self) -> int:
        return 2 if isinstance(self.operation, Scatter) or self.is_fractional else 1

    @property
    def lengths(self) -> Shape:
        return tuple(axis.length for axis in self.axes)

    @property
    def outputs(self) -> Shape:
        return tuple(axis.outputs for axis in self.axes)

    @property
    def source_shape(self) -> Shape:
        return self.batch + (self.outputs if self.is_backward else self.lengths)

    @property
    def result_shape(self) -> Shape:
        return self.batch + (self.lengths if self.is_backward else self.outputs)

    @property
    def zero_point(self) -> int | None:
        return self.operation.zero_point if isinstance(self.operation, Average) else None

    @property
    def source_element(self) -> Element:
        first = self.prologue[0] if self.prologue else None
        return first.stored.element if isinstance(first, Dequantize) else self.element

    @property
    def result_elements(self) -> tuple[Element, ...]:
        values = element_after(self.epilogue, self.element)
        return (values, Element.I64) if self.has_indices else (values,)

    @property
    def gathering_axes(self) -> tuple[Axis, ...]:
        """The axes whose windows say which source elements make up a result element."""
        return tuple(axis.transposed() for axis in self.axes) if self.is_backward else self.axes

    @property
    def average(self) -> Average | None:
        """The average that this pooling is, or is the gradient of."""
        operation = getattr(self.operation, "average", self.operation)
        return operation if isinstance(operation, Average) else None

    @property
    def accumulator(self) -> Element:
        """The type that holds a partial result with no overflow and little rounding."""
        if self.zero_point is None:
            return self.element.widened
        largest_sum = 255 * most_taps(self.axes)
        fitting = (e for e in (Element.I16, Element.I32) if largest_sum <= e.highest)
        return next(fitting, Element.I64)

    def divisor_factors(self, window: Sequence[Size]) -> Shape:
        """The sum of the window at these output coordinates is divided by their product."""
        average = self.average
        assert average is not None
        if average.divisor is not None:
            return (average.divisor,)
        pairs = zip(self.axes, window, strict=True)
        return tuple(axis.counted(output, average.count_padding) for axis, output in pairs)


def most_taps(axes: Iterable[Axis]) -> float:
    """A bound on the taps of one window; infinite when only run time knows."""
    bounds = [axis.most_taps for axis in axes]
    return math.inf if None in bounds else math.prod(bound or 0 for bound in bounds)
