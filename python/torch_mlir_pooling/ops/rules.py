"""The conditions that make a pooling meaningful.

Each is checked as soon as its values are known: at once if they are static, else by the compiled
code.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InvalidPoolingError
from .axes import Sliding
from .pooling import Pooling
from .sizes import Condition, Expr, Size, all_of, equal, product

INT32_MAX = 2**31 - 1
# Leaves room to multiply an element count by the widest element's size.
MOST_ELEMENTS = 2**60 - 1


@dataclass(frozen=True)
class Rule:
    holds: Expr
    message: str


class Rules:
    """Checks conditions, and keeps those that only run time can decide."""

    def __init__(self) -> None:
        self.deferred: list[Rule] = []

    def require(self, holds: Condition, message: str) -> None:
        if isinstance(holds, Expr):
            self.deferred.append(Rule(holds, message))
        elif not holds:
            raise InvalidPoolingError(message)

    def in_range(self, name: str, values: Sequence[Size], lowest: int) -> None:
        self.require(
            all_of(*(value >= lowest for value in values)),
            f"{name} is {list(values)}, but each entry must be at least {lowest}",
        )
        self.require(
            all_of(*(value <= INT32_MAX for value in values)),
            f"{name} is {list(values)}, but each entry must fit in 32 bits, or sizes overflow",
        )

    def same_shape(self, name: str, found: Sequence[Size], expected: Sequence[Size]) -> None:
        message = f"{name} has shape {list(found)}, but the arguments call for {list(expected)}"
        self.require(len(found) == len(expected), message)
        self.require(all_of(*map(equal, found, expected)), message)

    def not_empty(self, lengths: Sequence[Size]) -> None:
        self.require(
            all_of(*(length >= 1 for length in lengths)),
            f"the input's spatial size is {list(lengths)}, but each axis must be at least 1 long",
        )

    def windows_fit(self, axes: Sequence[Sliding]) -> None:
        for number, axis in enumerate(axes):
            self.require(
                axis.outputs >= 1,
                f"the input is smaller than the window on spatial axis {number}: size "
                f"{axis.length} with padding ({axis.pad_before}, {axis.pad_after}) must hold a "
                f"kernel of {axis.kernel} with dilation {axis.dilation}, or the output is empty",
            )

    def countable(self, pooling: Pooling) -> None:
        """Refuse sizes whose products would overflow the index arithmetic."""
        kernel = [axis.kernel_size for axis in pooling.axes]
        shapes = {"input": pooling.source_shape, "output": pooling.result_shape, "kernel": kernel}
        for name, shape in shapes.items():
            self.fits(name, shape)

    def fits(self, name: str, shape: Sequence[Size | None]) -> None:
        self.require(
            product(size for size in shape if isinstance(size, int)) <= MOST_ELEMENTS,
            f"the {name} size {list(shape)} overflows: it must be under 2^60 elements",
        )
