"""The plain steps that a value goes through on its way into, or out of, an op."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .elements import Element
from .pooling import Quantized


class Spread(enum.Enum):
    """What an operand has one value for."""

    CHANNELS = "each channel"
    PLANES = "each channel of each batch item"
    ELEMENTS = "each element"


@dataclass(frozen=True)
class Operand:
    """A tensor that a step reads, after `steps` of its own. Its maker knows it by `number`."""

    number: int
    spread: Spread
    element: Element = Element.F32
    steps: Epilogue = ()


@dataclass(frozen=True)
class Derived:
    """The value itself after some steps, as the sigmoid is in `x * sigmoid(x)`."""

    steps: Epilogue


Term: TypeAlias = float | Operand | Derived


@dataclass(frozen=True)
class Scale:
    term: Term


@dataclass(frozen=True)
class Divide:
    term: Term


@dataclass(frozen=True)
class Add:
    term: Term


@dataclass(frozen=True)
class Leak:
    """Scales only what is not positive."""

    term: Term


@dataclass(frozen=True)
class Clamp:
    """A NaN stays one."""

    lowest: float = -math.inf
    highest: float = math.inf


@dataclass(frozen=True)
class Curve:
    name: Literal["sigmoid", "tanh", "erf"]


@dataclass(frozen=True)
class Quantize:
    stored: Quantized


@dataclass(frozen=True)
class Dequantize:
    stored: Quantized


Step: TypeAlias = Scale | Divide | Add | Leak | Clamp | Curve | Quantize | Dequantize
# Values are f32 throughout, except between a `Quantize` and the next `Dequantize`.
Epilogue: TypeAlias = tuple[Step, ...]


def element_after(steps: Epilogue, element: Element = Element.F32) -> Element:
    if not steps:
        return element
    return steps[-1].stored.element if isinstance(steps[-1], Quantize) else Element.F32


def operands_of(steps: Epilogue) -> Iterator[Operand]:
    """In the order in which a kernel takes them."""
    for step in steps:
        if isinstance(step, Scale | Divide | Add | Leak):
            if isinstance(step.term, Operand):
                yield step.term
            if isinstance(step.term, Operand | Derived):
                yield from operands_of(step.term.steps)
