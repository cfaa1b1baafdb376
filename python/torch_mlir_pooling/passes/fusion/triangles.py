"""Reading a mask that has one value up to its diagonal and another beyond. No IR is created."""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch_mlir import ir

from ...ops.elements import Element
from ..mlir.torch_values import declared, producer
from ..pooling.onnx_operators import onnx_attributes
from .arguments import plain_argument, stem_of

_DEEPEST = 8


class _Ramp(NamedTuple):
    """An integer that is so many times its row plus so many times its column."""

    rows: int
    columns: int


_COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(("le", "LessOrEqual"), operator.le),
    **dict.fromkeys(("lt", "Less"), operator.lt),
    **dict.fromkeys(("ge", "GreaterOrEqual"), operator.ge),
    **dict.fromkeys(("gt", "Greater"), operator.gt),
}
_POINTWISE: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(("where", "Where"), np.where),
    **dict.fromkeys(("logical_not", "Not"), np.logical_not),
    **dict.fromkeys(("logical_and", "And"), np.logical_and),
    **dict.fromkeys(("eq", "Equal"), np.equal),
}


def triangle(value: ir.Value) -> tuple[float, float] | None:
    """The value where the column is at most the row, and the one in the rest."""
    found = _read(value, _DEEPEST)
    return (float(found[0]), float(found[1])) if isinstance(found, np.ndarray) else None


def _read(value: ir.Value, depth: int) -> Any:
    """A number, a ramp, an array of the two values, or None."""
    op, stem, (shape, element) = producer(value), stem_of(producer(value)), declared(value)
    if isinstance(number := plain_argument(value), int | float):
        return number
    if op is None or not depth or not shape:
        return None
    if stem in ("arange", "Range"):
        is_plain = list(map(plain_argument, list(op.operands)[0:3:2])) == [0, 1]
        return _Ramp(0, 1) if is_plain and element is Element.I64 else None
    if stem not in (
        *_COMPARISONS,
        *_POINTWISE,
        "sub",
        "Sub",
        "unsqueeze",
        "Unsqueeze",
        "Expand",
        "Trilu",
    ):
        return None
    given = [_read(operand, depth - 1) for operand in op.operands]
    match stem.lower(), given:
        case "unsqueeze", [_Ramp(0, 1), _] if len(shape) == 2 and shape.count(1) == 1:
            return _Ramp(*(int(size != 1) for size in shape))
        case "expand", [int() | float() as number, _]:
            return number
        case "sub", [_Ramp() as left, _Ramp() as right, *factor] if factor in ([], [1]):
            return _Ramp(left.rows - right.rows, left.columns - right.columns)
        case "trilu", [int() | float() as number, *diagonal]:
            upper = onnx_attributes(op).get("upper", 1)
            sides = np.array([0, number] if upper else [number, 0])
            return sides if (diagonal or [0]) == [upper] else None
        case _, [_Ramp() as left, (_Ramp() | 0) as right] if stem in _COMPARISONS:
            right = right or _Ramp(0, 0)
            rows, columns = left.rows - right.rows, left.columns - right.columns
            # A comparison with zero that changes between the diagonal and the next column.
            found = _COMPARISONS[stem](np.array([0, columns]), 0)
            return found if rows == -columns and found[0] != found[1] else None
    is_known = all(isinstance(each, int | float | np.ndarray) for each in given)
    found = _POINTWISE[stem](*given) if stem in _POINTWISE and is_known else None
    return found if found is None or np.ndim(found) else found.item()
