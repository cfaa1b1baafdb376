"""Integers that are known either now or only at run time.

A `Size` is a Python int or an expression over symbols. Arithmetic folds as far as it can, so one
formula serves static and dynamic shapes. `==` means "provably the same"; `equal` is the comparison
that may be left for run time.
"""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, cast

T = TypeVar("T")


class Expr:
    """An integer or a truth value that only run time knows."""

    __slots__ = ("_hash", "operands", "operator")

    def __init__(self, operator: str, *operands: Any) -> None:
        self.operator = operator
        self.operands = operands
        self._hash = hash((operator, operands))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Expr)
            and self._hash == other._hash
            and (self.operator, self.operands) == (other.operator, other.operands)
        )

    def __bool__(self) -> bool:
        raise TypeError("a run-time value has no truth value yet")

    def __repr__(self) -> str:
        return "?"

    def __add__(self, other: Size) -> Size:
        return _add(self, other)

    def __radd__(self, other: Size) -> Size:
        return _add(self, other)

    def __sub__(self, other: Size) -> Size:
        return _subtract(self, other)

    def __rsub__(self, other: Size) -> Size:
        return _subtract(other, self)

    def __neg__(self) -> Size:
        return _subtract(0, self)

    def __mul__(self, other: Size) -> Size:
        return _multiply(self, other)

    def __rmul__(self, other: Size) -> Size:
        return _multiply(self, other)

    # Division is for operands that are not negative, where flooring and truncating agree.
    def __floordiv__(self, other: Size) -> Size:
        return self if other == 1 else Expr("//", self, other)

    def __rfloordiv__(self, other: Size) -> Size:
        return 0 if other == 0 else Expr("//", other, self)

    def __mod__(self, other: Size) -> Size:
        return 0 if other == 1 else Expr("%", self, other)

    def __rmod__(self, other: Size) -> Size:
        return 0 if other == 0 else Expr("%", other, self)

    def __lt__(self, other: Size) -> Condition:
        return False if self == other else Expr("<", self, other)

    def __le__(self, other: Size) -> Condition:
        return True if self == other else Expr("<=", self, other)

    def __gt__(self, other: Size) -> Condition:
        return False if self == other else Expr("<", other, self)

    def __ge__(self, other: Size) -> Condition:
        return True if self == other else Expr("<=", other, self)


Size: TypeAlias = int | Expr
Condition: TypeAlias = bool | Expr
Shape: TypeAlias = tuple[Size, ...]


def symbol(handle: Hashable) -> Expr:
    """A run-time value. Only the layer that made `handle` knows what it stands for."""
    return Expr("symbol", handle)


def _add(left: Expr, right: Size) -> Size:
    if right == 0:
        return left
    if isinstance(right, int) and left.operator == "+" and isinstance(left.operands[1], int):
        return _add(left.operands[0], left.operands[1] + right)
    return Expr("+", left, right)


def _subtract(left: Size, right: Size) -> Size:
    if isinstance(right, int):
        return left + -right
    return 0 if left == right else Expr("-", left, right)


def _multiply(left: Expr, right: Size) -> Size:
    if right == 0:
        return 0
    return left if right == 1 else Expr("*", left, right)


def minimum(left: Size, right: Size) -> Size:
    if isinstance(left, int) and isinstance(right, int):
        return min(left, right)
    return left if left == right else Expr("min", left, right)


def maximum(left: Size, right: Size) -> Size:
    if isinstance(left, int) and isinstance(right, int):
        return max(left, right)
    return left if left == right else Expr("max", left, right)


def ceil_div(dividend: Size, divisor: Size) -> Size:
    return (dividend + (divisor - 1)) // divisor


def product(sizes: Iterable[Size]) -> Size:
    return functools.reduce(operator.mul, sizes, cast(Size, 1))


def flatten(coordinates: Sequence[Size], shape: Sequence[Size]) -> Size:
    """The row-major offset of `coordinates`."""
    offset: Size = 0
    for coordinate, extent in zip(coordinates, shape, strict=True):
        offset = offset * extent + coordinate
    return offset


def unflatten(offset: Size, shape: Sequence[Size]) -> Shape:
    """The inverse of `flatten`."""
    coordinates = []
    for extent in reversed(shape[1:]):
        coordinates.append(offset % extent)
        offset = offset // extent
    return (offset, *reversed(coordinates))


def equal(left: Size, right: Size) -> Condition:
    if isinstance(left, int) and isinstance(right, int):
        return left == right
    return True if left == right else Expr("==", left, right)


def select(condition: Condition, if_true: Size, if_false: Size) -> Size:
    if isinstance(condition, bool):
        return if_true if condition else if_false
    return if_true if if_true == if_false else Expr("select", condition, if_true, if_false)


def all_of(*conditions: Condition) -> Condition:
    return _connect("and", conditions, decisive=False)


def any_of(*conditions: Condition) -> Condition:
    return _connect("or", conditions, decisive=True)


def _connect(connective: str, conditions: Sequence[Condition], decisive: bool) -> Condition:
    if any(condition is decisive for condition in conditions):
        return decisive
    pending = [condition for condition in conditions if isinstance(condition, Expr)]
    if not pending:
        return not decisive
    return functools.reduce(lambda left, right: Expr(connective, left, right), pending)


def provably(condition: Condition) -> bool:
    return condition is True


_OPERATORS: dict[str, Callable[..., Size]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "//": operator.floordiv,
    "%": operator.mod,
    "<": operator.lt,
    "<=": operator.le,
    "==": equal,
    "min": minimum,
    "max": maximum,
    "and": all_of,
    "or": any_of,
    "select": select,
}


# The metadata of a dataclass field whose symbols are its own, and so are left as they are.
OWN_SYMBOLS = {"own_symbols": True}


def _open_fields(instance: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(instance) if field.metadata != OWN_SYMBOLS]


def substitute(tree: T, values: Mapping[Any, Size]) -> T:
    """Replace symbols, by handle, throughout a size, a tuple, a dict's values or a dataclass."""

    def visit(node: Any) -> Any:
        if isinstance(node, Expr):
            if node.operator == "symbol":
                return values[node.operands[0]]
            return _OPERATORS[node.operator](*map(visit, node.operands))
        if isinstance(node, tuple):
            # A named tuple is rebuilt by its `_make`.
            return getattr(node, "_make", tuple)(map(visit, node))
        if isinstance(node, dict):
            return {key: visit(value) for key, value in node.items()}
        if dataclasses.is_dataclass(node) and not isinstance(node, type):
            fields = {name: visit(getattr(node, name)) for name in _open_fields(node)}
            return dataclasses.replace(node, **fields)
        return node

    return cast(T, visit(tree))


def symbols_in(tree: Any) -> list[Any]:
    """The handle of each symbol in what `substitute` takes, once, in the order of first use."""
    handles: dict[Any, None] = {}

    def visit(node: Any) -> None:
        children: Iterable[Any] = ()
        if isinstance(node, Expr) and node.operator == "symbol":
            handles[node.operands[0]] = None
        elif isinstance(node, Expr):
            children = node.operands
        elif isinstance(node, tuple):
            children = node
        elif isinstance(node, dict):
            children = node.values()
        elif dataclasses.is_dataclass(node) and not isinstance(node, type):
            children = [getattr(node, name) for name in _open_fields(node)]
        for child in children:
            visit(child)

    visit(tree)
    return list(handles)


def is_constant(tree: Any) -> bool:
    return not symbols_in(tree)


def times(left: Iterable[Size], right: Iterable[Size]) -> Shape:
    """Entry by entry."""
    return tuple(map(operator.mul, left, right))


def held(place: Size, length: Size) -> Size:
    """The nearest place on an axis of this length."""
    return minimum(maximum(place, 0), length - 1)
