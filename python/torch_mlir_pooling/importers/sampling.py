"""Reading between the elements of an axis, and past its ends. torch-mlir does so only for images.

A tensor here is PyTorch's or an ONNX graph's. They have the same operators and methods.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any, TypeAlias, TypeVar

Tensor: TypeAlias = Any
_Term = TypeVar("_Term")
# Where an element lies on an axis, and its weight.
Tap: TypeAlias = tuple[Tensor, Tensor]

# How far a filter reaches on each side.
SUPPORT = {"linear": 1, "cubic": 2}


def _reflected(places: Tensor, length: Tensor) -> Tensor:
    period = (2 * length - 2).clamp_min(1)
    phase = places % period
    return phase.clamp_max(period - phase)


def _mirrored(places: Tensor, length: Tensor) -> Tensor:
    """A reflection that repeats the last element."""
    phase = places % (2 * length)
    return phase.clamp_max(2 * length - 1 - phase)


# Each maps any integers to places on an axis of this length.
BORDERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "edge": lambda places, length: places.clamp_max(length - 1).clamp_min(0),
    "wrap": lambda places, length: places % length,
    "reflect": _reflected,
    "symmetric": _mirrored,
}


def taps_at(coordinate: Tensor, mode: str, a: float = -0.75, scale: float = 1) -> list[Tap]:
    """`a` is the cubic filter's coefficient. A `scale` below 1 widens the filter."""
    floor, reach = coordinate.floor(), math.ceil(SUPPORT[mode] / scale)
    fraction, first, taps = coordinate - floor, floor.long(), []
    for offset in range(1 - reach, reach + 1):
        distance = (offset - fraction if offset > 0 else fraction - offset) * scale
        if mode == "linear":
            weight = (1 - distance).clamp_min(0)
        else:
            near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
            far = ((a * distance - 5 * a) * distance + 8 * a) * distance - 4 * a
            weight = near if offset in (0, 1) else far
            if scale != 1:
                weight = near.where(distance <= 1, far.where(distance < 2, 0))
        taps.append((first + offset, weight))
    return taps


def total(terms: Iterable[_Term]) -> _Term:
    return functools.reduce(operator.add, terms)
