"""What a compiled model is compared with."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Protocol

from .samples import Group, Shapes

RANDOM = "the model draws random numbers, and compiled code has another generator"


class NoAnswerError(Exception):
    """The oracle cannot run the model, or not on these inputs."""


class DoubtError(NoAnswerError):
    """The oracle's answer is only one of several that are right."""


class Oracle(Protocol):
    """A model as its own framework runs it. Inputs and results are flat lists."""

    name: str
    # Whether the inputs that it is tried on first are surely valid, so that refusing them is wrong.
    must_run: bool
    groups: Sequence[Group]
    # The quantization step of each result that has one, by its position.
    steps: Mapping[int, float]

    def first_shapes(self) -> Iterator[Shapes]:
        """Shapes that the model may take, the likeliest first."""

    def inputs(self, shapes: Shapes) -> Iterator[list[Any]]:
        """Inputs of these shapes: the most telling first, and the likeliest to be valid last."""

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        """The outputs, and then the new value of whatever the model writes."""

    def run_disturbed(self, inputs: Sequence[Any]) -> list[Any]:
        """The same, but each op makes a random error, somewhat larger than rounding would."""

    def doubt(self, inputs: Sequence[Any]) -> str | None:
        """Why a right model could differ on these inputs by more than rounding, if it could."""
