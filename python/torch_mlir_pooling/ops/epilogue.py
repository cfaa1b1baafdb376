"""The plain steps that a value goes through on its way into, or out of, an op."""

from __future__ import annotations

import enum
import math
from dataclasses import dataclass
from typing import Literal, TypeAlias

from .elements import Element


@dataclass(frozen=True)
class Quantized:
    """Stored integers `q` that stand for `(q - zero_point) * scale`."""

    element: Element
    scale: float
    zero_point: int
    lowest: int
    highest: int
    # PyTorch multiplies by 1/scale where ONNX divides, and the two round some ties differently.
    by_reciprocal: bool = False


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
# The value that a step is given.
ITSELF = Derived(())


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
class ScaleAndAdd:
    """With one rounding where the processor can, as in PyTorch's BatchNorm."""

    factor: Term
    addend: Term


@dataclass(frozen=True)
class Leak:
    """Scales only what is not positive."""

    term: Term


@dataclass(frozen=True)
class Fill:
    """Puts a number in the value's place wherever the mask, read as a number, equals `where`."""

    mask: Term
    where: bool
    number: float


@dataclass(frozen=True)
class Clamp:
    """A NaN stays one."""

    lowest: float = -math.inf
    highest: float = math.inf


@dataclass(frozen=True)
class Curve:
    name: Literal["sigmoid", "tanh", "erf", "rsqrt"]


@dataclass(frozen=True)
class Convert:
    """From a half type to f32, or back."""

    source: Element
    result: Element


@dataclass(frozen=True)
class Quantize:
    stored: Quantized


@dataclass(frozen=True)
class Dequantize:
    stored: Quantized


Step: TypeAlias = (
    Scale
    | Divide
    | Add
    | ScaleAndAdd
    | Leak
    | Fill
    | Clamp
    | Curve
    | Convert
    | Quantize
    | Dequantize
)
# Values are f32 throughout, except after a `Quantize` or a `Convert` to a half type.
Epilogue: TypeAlias = tuple[Step, ...]


HALVES = (Element.F16, Element.BF16)
# The types that steps can load and store as they are.
REALS = (Element.F32, *HALVES)


def widening(element: object) -> Epilogue:
    return tuple(Convert(half, Element.F32) for half in HALVES if half is element)


def narrowing(element: object) -> Epilogue:
    return tuple(Convert(Element.F32, half) for half in HALVES if half is element)


def element_after(steps: Epilogue, element: Element = Element.F32) -> Element:
    match steps:
        case (*_, Quantize(stored)):
            return stored.element
        case (*_, Convert(_, result)):
            return result
    return Element.F32 if steps else element


def terms_of(steps: Epilogue) -> list[Operand | Derived]:
    """What the steps themselves read, apart from numbers."""
    fields = (value for step in steps for value in vars(step).values())
    return [value for value in fields if isinstance(value, Operand | Derived)]


def operands_of(steps: Epilogue) -> list[Operand]:
    """In the order in which a kernel takes them."""
    found: list[Operand] = []
    for term in terms_of(steps):
        found += [term] if isinstance(term, Operand) else []
        found += operands_of(term.steps)
    return list(dict.fromkeys(found))


def elements_read(steps: Epilogue) -> tuple[Element, ...]:
    return tuple(operand.element for operand in operands_of(steps))
