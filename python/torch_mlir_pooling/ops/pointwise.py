"""The description of ops that take each element on its own, and of a concatenation."""

from dataclasses import dataclass

from .elements import Element
from .epilogue import Epilogue, element_after, elements_read
from .sizes import Shape, Size


@dataclass(frozen=True)
class Part:
    """One source, which gives so many of the result's channels after `steps` of its own."""

    channels: int
    element: Element
    steps: Epilogue = ()


@dataclass(frozen=True)
class Pointwise:
    """If it `gathers`, a table says which row of its source each part of each position is.

    A negative row is one of zeros.
    """

    batch: Size
    lengths: Shape
    parts: tuple[Part, ...]
    epilogue: Epilogue = ()
    gathers: bool = False

    @property
    def channels(self) -> int:
        return sum(part.channels for part in self.parts)

    @property
    def result_shape(self) -> Shape:
        return (self.batch, self.channels, *self.lengths)

    @property
    def source_shape(self) -> Shape:
        return (self.batch, self.parts[0].channels, *self.lengths)

    @property
    def operand_elements(self) -> tuple[Element, ...]:
        """Of the parts, of what the epilogue reads, and of any table of rows."""
        parts = tuple(part.element for part in self.parts)
        return parts + elements_read(self.epilogue) + (Element.I32,) * self.gathers

    @property
    def source_element(self) -> Element:
        return self.parts[0].element

    @property
    def result_element(self) -> Element:
        first = self.parts[0]
        return element_after(first.steps + self.epilogue, first.element)
