"""The GPU's kernel for pointwise ops and concatenations, whose channels lie last in memory."""

from dataclasses import dataclass

from ...ops.elements import Element
from ...ops.pointwise import Pointwise
from ...ops.sizes import Shape, Size, ceil_div, product
from ..dispatch import GridKernel

# The elements of a word, which is the most that a thread loads at once.
LANES = 4


def lanes_for(*counts: int) -> int | None:
    """For runs of so many elements: a word at a time if each is whole words, else one element."""
    return None if any(count % LANES for count in counts) else LANES


@dataclass(frozen=True)
class ElementsPlan(GridKernel):
    """Each thread has one word of the result."""

    name = "pointwise"
    reason = "its operands have their channels last"

    pointwise: Pointwise
    # A part is the sum of so many tensors, which lie one after another in its buffer.
    addends: int = 1

    @property
    def operands(self) -> tuple[Element, ...]:
        return self.pointwise.operand_elements

    @property
    def results(self) -> tuple[Element, ...]:
        return (self.pointwise.result_element,)

    @property
    def lanes(self) -> int | None:
        return lanes_for(*(part.channels for part in self.pointwise.parts))

    @property
    def useful_shares(self) -> Size:
        return ceil_div(product(self.pointwise.result_shape), (self.lanes or 1) * self.threads)

    @property
    def largest_numbers(self) -> Shape:
        return (self.addends * product(self.pointwise.result_shape),)
