"""What goes into a frontend, and what comes out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from ...errors import UnsupportedPoolingError
from ..elements import Element
from ..pooling import Pooling
from ..rules import Rules
from ..sizes import Shape, Size


@dataclass(frozen=True)
class TensorSpec:
    """A tensor argument. An element type that pooling does not take is kept by name."""

    shape: Shape
    element: Element | str


@dataclass(frozen=True)
class Opaque:
    """An argument whose value cannot be read, and why."""

    reason: str


Argument: TypeAlias = TensorSpec | Opaque | Size | Sequence[Size] | None


@dataclass(frozen=True)
class Match:
    """An accepted op. `operands` are the positions of the pooling's operands in its arguments."""

    pooling: Pooling
    operands: tuple[int, ...]
    rules: Rules


def known_spec(name: str, tensor: TensorSpec | Opaque) -> TensorSpec:
    if isinstance(tensor, Opaque):
        raise UnsupportedPoolingError(f"{name} {tensor.reason}")
    return tensor
