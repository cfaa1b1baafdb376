"""The nesting of a program's arguments and results, in a form that JSON can hold.

A tree is None for a single value, `{"tuple": trees}`, `{"list": trees}`, or
`{"dict": trees, "keys": keys}`.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from ...errors import InputError

Tree: TypeAlias = dict[str, list[Any]] | None


def leaves_of(value: Any, tree: Tree, name: str) -> Iterator[Any]:
    """The single values in the argument `name`, in the order of `tree`."""
    match tree:
        case None:
            yield value
            return
        case {"dict": children, "keys": keys}:
            fits = isinstance(value, Mapping) and set(value) == set(keys)
            expected = f"a dict with the keys {keys}"
        case {"tuple": children} | {"list": children}:
            keys = list(range(len(children)))
            fits = isinstance(value, tuple | list) and len(value) == len(keys)
            expected = f"a tuple or list of length {len(keys)}"
    if not fits:
        raise InputError(f"input {name} must be arranged as the examples were: as {expected}")
    for key, child in zip(keys, children, strict=True):
        yield from leaves_of(value[key], child, f"{name}[{key!r}]")


def assemble(tree: Tree, leaves: Iterator[Any]) -> Any:
    """Nest the next values of `leaves` as `tree` says."""

    def parts(children: Sequence[Tree]) -> list[Any]:
        return [assemble(child, leaves) for child in children]

    match tree:
        case {"dict": children, "keys": keys}:
            return dict(zip(keys, parts(children), strict=True))
        case {"tuple": children}:
            return tuple(parts(children))
        case {"list": children}:
            return parts(children)
    return next(leaves)
