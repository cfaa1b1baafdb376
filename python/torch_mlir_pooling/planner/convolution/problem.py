"""What a convolution's kernel is planned from, and what every such plan offers."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Any, Self

from numpy.typing import NDArray

from ...ops.convolution import Convolution, Weights
from ...ops.elements import Element
from ...ops.epilogue import elements_read
from ..dispatch import Kernel
from ..gpu.pointwise import ElementsPlan
from ..targets.target import Target


@dataclass(frozen=True)
class Problem:
    convolution: Convolution
    weights: Weights
    target: Target
    source_is_channels_last: bool
    result_is_channels_last: bool


class ConvolutionPlan(Kernel):
    """Its operands are the source, its constants, and what the epilogue reads."""

    @classmethod
    @abstractmethod
    def attempt(cls, problem: Problem) -> Self | None:
        """The plan, wherever it applies."""

    @abstractmethod
    def constants(self, weights: Weights) -> list[NDArray[Any]]:
        """Flat arrays, in the order in which the kernel reads them."""

    @property
    def finishing(self) -> ElementsPlan | None:
        """If the kernel leaves its sums in parts, the one that adds and finishes them."""
        return None


@dataclass(frozen=True)
class UnstagedPlan(ConvolutionPlan):
    """It reads the source where it lies, with the channels last, and sums in f32."""

    convolution: Convolution
    weights: Element

    @property
    def operands(self) -> tuple[Element, ...]:
        convolution = self.convolution
        return (convolution.source_element, self.weights, *elements_read(convolution.epilogue))

    @property
    def results(self) -> tuple[Element, ...]:
        return (self.convolution.result_element,)
