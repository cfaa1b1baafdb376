"""Conditions on the sizes of a program's inputs, as trees that JSON can hold.

An expression is a number, `["size", n, d]` for dimension d of input n, `["value", n]` for the
scalar input n, or `[name, *operands]` for one of `OPERATIONS`.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

Expression: TypeAlias = int | float | list[Any]

_INFIX: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "and": lambda *conditions: all(conditions),
    "or": lambda *conditions: any(conditions),
}
OPERATIONS: dict[str, Callable[..., Any]] = _INFIX | {
    "not": operator.not_,
    "if": lambda condition, then, otherwise: then if condition else otherwise,
    **{function.__name__: function for function in (abs, float, max, min, round)},
    **{name: getattr(math, name) for name in ("ceil", "floor", "trunc", "sqrt", "log2")},
}


def evaluate(expression: Expression, inputs: Sequence[Any]) -> Any:
    match expression:
        case ["size", position, dimension]:
            return inputs[position].shape[dimension]
        case ["value", position]:
            return inputs[position]
        case [name, *operands]:
            return OPERATIONS[name](*(evaluate(operand, inputs) for operand in operands))
    return expression


def inputs_read(expression: Expression) -> Iterator[int]:
    """The positions of the inputs that `expression` depends on, with repeats."""
    match expression:
        case ["size" | "value", position, *_]:
            yield position
        case [_, *operands]:
            for operand in operands:
                yield from inputs_read(operand)


def as_text(expression: Expression, names: Sequence[str], nested: bool = False) -> str:
    """`expression` as a user would write it in Python, given the inputs' names."""
    match expression:
        case ["size", position, dimension]:
            return f"{names[position]}.shape[{dimension}]"
        case ["value", position]:
            return names[position]
        case [name, *operands]:
            texts = map(functools.partial(as_text, names=names, nested=name in _INFIX), operands)
            if name not in _INFIX:
                return f"{name}({', '.join(texts)})"
            joined = f" {name} ".join(texts)
            return f"({joined})" if nested else joined
    return str(expression)
