"""The arguments of a pooling as a frontend gives them, and the axes that they describe."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, TypeAlias, TypeGuard

import numpy as np

from ...errors import InvalidPoolingError
from ...ops.axes import Axis, Sliding, adaptive, whole
from ...ops.rules import Rules
from ...ops.sizes import Shape, maximum
from .layout_names import parse_layout

PerAxis: TypeAlias = int | Sequence[int]


@dataclass(frozen=True)
class Pool:
    """A pooling. With neither `kernel` nor `output_size` it is global.

    Per-axis arguments follow the spatial letters of `layout`; one integer serves every axis. A
    field that is not what it should be raises `InvalidPoolingError`, even if it would have no use.
    """

    kind: str  # "max" or "average"
    layout: str
    kernel: PerAxis | None = None
    stride: PerAxis = 1
    dilation: PerAxis = 1
    # "VALID", "SAME", or for each axis a pad or a (leading, trailing) pair.
    padding: str | int | Sequence[int | tuple[int, int]] = "VALID"
    ceil_mode: bool = False
    count_padding: bool = False
    output_size: PerAxis | None = None
    unsigned: bool = False

    def __post_init__(self) -> None:
        if not (isinstance(self.kind, str) and self.kind in ("max", "average")):
            raise InvalidPoolingError(f"kind is {self.kind!r}, but must be 'max' or 'average'")
        rank = parse_layout(self.layout).rank
        sizes = [name for name in ("kernel", "output_size") if getattr(self, name) is not None]
        for name in (*sizes, "stride", "dilation"):
            _per_axis(name, getattr(self, name), rank)
        if len(sizes) > 1:
            raise InvalidPoolingError("kernel and output_size are both given, but only one may be")
        _pads(self.padding, rank)
        for name in ("ceil_mode", "count_padding", "unsigned"):
            flag = getattr(self, name)
            if not (isinstance(flag, Integral | np.bool_) and flag in (False, True)):
                raise InvalidPoolingError(f"{name} is {flag!r}, but must be True or False")


def axes_of(pool: Pool, lengths: Shape, rules: Rules) -> tuple[Axis, ...]:
    """The windows of `pool` over an input with these spatial sizes."""
    rank = len(lengths)
    if pool.output_size is not None:
        return tuple(map(adaptive, lengths, _per_axis("output_size", pool.output_size, rank)))
    if pool.kernel is None:
        return tuple(map(whole, lengths))
    columns = [_per_axis(n, getattr(pool, n), rank) for n in ("kernel", "stride", "dilation")]
    axes = [replace(a, ceil_mode=bool(pool.ceil_mode)) for a in map(Sliding, lengths, *columns)]
    if pool.padding == "SAME":
        axes = list(map(_padded_to_same, axes))
    else:
        axes = list(map(Sliding.padded, axes, *_pads(pool.padding, rank)))
    rules.windows_fit(axes)
    return tuple(axes)


def _padded_to_same(axis: Sliding) -> Sliding:
    total = maximum(axis.same_total_pad(), 0)
    return axis.padded(total // 2, total - total // 2)


def _is_list(value: object) -> TypeGuard[Sequence[Any]]:
    return isinstance(value, Sequence) and not isinstance(value, str | bytes | bytearray)


def _are_integers(values: Sequence[Any], count: int) -> bool:
    return len(values) == count and all(
        isinstance(value, Integral) and not isinstance(value, bool) for value in values
    )


def _in_range(name: str, values: Sequence[Any], lowest: int) -> list[int]:
    numbers = list(map(int, values))
    Rules().in_range(name, numbers, lowest)
    return numbers


def _per_axis(name: str, given: object, rank: int) -> list[int]:
    values = given if _is_list(given) else [given] * rank
    if not _are_integers(values, rank):
        raise InvalidPoolingError(
            f"{name} is {given!r}, but must be an integer, or a list with one integer for each of "
            f"the layout's {rank} spatial axes"
        )
    return _in_range(name, values, lowest=1)


def _pads(given: object, rank: int) -> tuple[list[int], list[int]]:
    """The leading pads and the trailing ones. "SAME" has none until the input's size is known."""
    if isinstance(given, str) and given in ("VALID", "SAME"):
        return [0] * rank, [0] * rank
    pads = given if _is_list(given) else [given] * rank
    pairs = [pad if _is_list(pad) else (pad, pad) for pad in pads]
    if len(pairs) != rank or not all(_are_integers(pair, 2) for pair in pairs):
        raise InvalidPoolingError(
            f"padding is {given!r}, but must be 'SAME', 'VALID', an integer, or a list with an "
            f"integer or a (leading, trailing) pair for each of the layout's {rank} spatial axes"
        )
    leading, trailing = zip(*pairs, strict=True)
    return _in_range("padding", leading, lowest=0), _in_range("padding", trailing, lowest=0)
