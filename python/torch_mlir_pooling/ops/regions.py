"""The description of region pooling, which cuts boxes of an image into bins and pools each bin."""

from dataclasses import dataclass
from typing import TypeAlias

from .elements import Element
from .sizes import Shape, Size

# A scaled coordinate that is turned into an integer must lie within this of zero.
FARTHEST_CORNER = 2**29


@dataclass(frozen=True)
class Samples:
    """RoIAlign: the average of a grid of bilinear samples.

    The grid has `ratio` samples a side, or with 0 one for each pixel that the bin spans. With
    `is_max`, the result is the largest weighted corner of any sample, as in ONNX Runtime.
    """

    ratio: int
    half_pixel: bool
    is_max: bool = False


@dataclass(frozen=True)
class Pixels:
    """RoIPool: the largest pixel, or 0 if the bin holds none. The corners are rounded.

    torchvision passes over a NaN. ONNX Runtime keeps one until the next pixel replaces it.
    """

    skips_nan: bool
    indices: bool = False


Method: TypeAlias = Samples | Pixels


@dataclass(frozen=True)
class RegionPooling:
    """The operands are the images, then the boxes as rows of `(x1, y1, x2, y2)`.

    The number of a box's image leads its row, or with `numbered_apart` is in a third operand.
    """

    method: Method
    source_shape: Shape
    boxes: Size
    bins: Shape
    scale: float
    element: Element
    numbered_apart: bool = False

    @property
    def operand_shapes(self) -> tuple[Shape, ...]:
        if self.numbered_apart:
            return self.source_shape, (self.boxes, 4), (self.boxes,)
        return self.source_shape, (self.boxes, 5)

    @property
    def result_shape(self) -> Shape:
        return (self.boxes, self.source_shape[1], *self.bins)

    @property
    def result_elements(self) -> tuple[Element, ...]:
        has_indices = isinstance(self.method, Pixels) and self.method.indices
        return (self.element, Element.I32) if has_indices else (self.element,)

    @property
    def counts_pixels(self) -> bool:
        """Whether a box's size decides how much is read, so that `FARTHEST_CORNER` applies."""
        return isinstance(self.method, Pixels) or self.method.ratio == 0

    @property
    def summary(self) -> str:
        bins = f"{'x'.join(map(str, self.bins))} bins a box, scale {self.scale:g}"
        if isinstance(self.method, Pixels):
            return bins
        return f"{bins}, {self.method.ratio or 'adaptive'} samples a side"
