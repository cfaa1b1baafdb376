"""Sorting and searching with all-parallel generics, which can only gather."""

from collections.abc import Callable
from dataclasses import replace

from torch_mlir import ir

from ...ops.elements import Element
from ...ops.sizes import Condition, Size, all_of, any_of, maximum, minimum, symbol
from ..arithmetic import greater
from ..control import State, choose, fold
from ..indexing import index, let
from .generic import Iteration, tabulate
from .tensors import Tensor


def bit_length(size: Size) -> Size:
    if isinstance(size, int):
        return size.bit_length()

    def halve(_: Size, state: State) -> State:
        rest, bits = map(symbol, state)
        return [index(rest // 2), index(bits + minimum(rest, 1))]

    return symbol(fold(0, 63, [index(size), index(0)], halve)[1])


def below(left: ir.Value, right: ir.Value) -> Condition:
    return symbol(greater(right, left, Element.I64))


def bisect(start: Size, stop: Size, steps: Size, is_before: Callable[[Size], Condition]) -> Size:
    """The first position that is not before, or `stop`. The range is under `2**steps` long.

    Once the range has shrunk to nothing, `is_before` is still asked, of a position up to `stop`.
    """

    def step(_: Size, state: State) -> State:
        low, high = map(symbol, state)
        middle = let((low + high) // 2)
        goes_up = all_of(low < high, is_before(middle))
        return choose(goes_up, [index(middle + 1), state[1]], [state[0], index(middle)])

    return symbol(fold(0, steps, [index(start), index(stop)], step)[0])


def sorted_rows(keys: Tensor) -> Tensor:
    """A merge sort of i64 keys along the last dimension, in which no two are equal."""

    def merge_pass(level: Size, state: State) -> State:
        run = symbol(state[1])
        return [_merged(replace(keys, value=state[0]), run, level + 1).value, index(run * 2)]

    passes = bit_length(maximum(keys.shape[-1] - 1, 0))
    return replace(keys, value=fold(0, passes, [keys.value, index(1)], merge_pass)[0])


def _merged(keys: Tensor, run: Size, steps: Size) -> Tensor:
    """Merge sorted runs in pairs. Each result finds how many before it come from the first run."""
    length, reader = keys.shape[-1], keys.reader()

    def body(at: Iteration) -> State:
        *row, place = at.point
        rank = let(place % (2 * run))
        start = let(place - rank)
        middle, end = (let(minimum(start + runs * run, length)) for runs in (1, 2))

        def key(position: Size) -> ir.Value:
            return reader((*row, minimum(position, length - 1)))

        def partner(position: Size) -> Size:
            """The second run's next key, if the first has been taken up to `position`."""
            return middle + place - position

        left = bisect(
            maximum(start, place - (end - middle)),
            minimum(place, middle),
            steps,
            lambda position: below(key(position), key(partner(position) - 1)),
        )
        first, second = key(left), key(partner(left))
        is_first = all_of(left < middle, any_of(partner(left) >= end, below(first, second)))
        return choose(is_first, [first], [second])

    return tabulate(keys.shape, keys.order, [Element.I64], body)[0]
