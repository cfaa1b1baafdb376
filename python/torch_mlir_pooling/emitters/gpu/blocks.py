"""The taps of a thread's block of windows, as straight code."""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

from ...ops.axes import Axis
from ...ops.axes.axis import Tap
from ...ops.sizes import Condition, Shape, Size, all_of, ceil_div, maximum, minimum, provably
from ...planner.gpu.blocks import positions_in
from ...planner.gpu.pools import taps_along
from ..control import State, branch, choose
from ..indexing import let
from ..reducers import Reducer

T = TypeVar("T")


class Window(NamedTuple):
    """One window along one axis. The last block's may not exist. `taps` number the block's."""

    output: Size
    exists: Condition
    taps: Sequence[int]


class Block(NamedTuple):
    """A block along one axis."""

    axis: Axis
    taps: Sequence[Tap]
    windows: Sequence[Window]


# A window along each axis.
Windows: TypeAlias = tuple[Window, ...]


def block_of(axis: Axis, size: int, number: Size) -> Block:
    """The block of `size` windows that has this `number`."""
    if size == 1:
        taps = [axis.tap(number, n) for n in range(taps_along(axis) or 0)]
        return Block(axis, list(map(_emitted, taps)), [Window(number, True, range(len(taps)))])
    assert axis.period
    last = ceil_div(axis.outputs, size) - 1
    number, advance = 0 if last == 0 else number, size // axis.period.outputs * axis.period.inputs
    positions, first, start = positions_in(axis, size), let(number * size), let(number * advance)

    def tap(offset: int) -> Tap:
        wanted = position = let(start + offset)
        checks = []
        if offset < 0:
            position, checks = maximum(position, 0), [wanted >= 0]
        if not provably(last * advance + offset < axis.length):
            position, checks = minimum(position, axis.length - 1), [*checks, wanted < axis.length]
        return _emitted(Tap(position, all_of(*checks)))

    def window(n: int) -> Window:
        exists = provably(last * size + n < axis.outputs) or first + n < axis.outputs
        return Window(let(first + n), exists, tuple(map(positions.index, axis.positions(n))))

    return Block(axis, list(map(tap, positions)), list(map(window, range(size))))


def _emitted(tap: Tap) -> Tap:
    return Tap(let(tap.position), let(tap.real))  # type: ignore[arg-type]


def combined(reducer: Reducer, states: Sequence[State]) -> State:
    """In pairs, so that chains are short, and windows that overlap have some pairs in common."""
    while len(states) > 1:
        pairs = map(reducer.combine, states[::2], states[1::2])
        states = [*pairs, *states[len(states) & ~1 :]]
    return states[0] if states else reducer.identity()


def pool_block(
    reducer: Reducer, blocks: Sequence[Block], read: Callable[[Shape], State], rereads: bool = False
) -> list[tuple[Windows, State]]:
    """Each window's state, with the last axis pooled first. `read` gives the state of a tap.

    A reducer that `rereads` may take a real tap twice, and so needs no mask for some padding.
    """
    if not blocks:
        return [((), read(()))]
    (axis, taps, windows), *inner = blocks
    rows: dict[int, list[State]] = {}
    for number, (position, real) in enumerate(taps):
        if real is not False:
            read_on = functools.partial(lambda at, rest: read((at, *rest)), position)
            counts = (rereads and axis.clamps_into_window) or real
            pooled = pool_block(reducer, inner, read_on, rereads)
            rows[number] = [choose(counts, state, reducer.identity()) for _, state in pooled]
    return [
        ((window, *rest), combined(reducer, [rows[tap][n] for tap in window.taps if tap in rows]))
        for window in windows
        for n, rest in enumerate(itertools.product(*(block.windows for block in inner)))
    ]


def gather_block(
    blocks: Sequence[Block], load: Callable[[Shape, Condition], T]
) -> Iterator[tuple[Windows, list[T]]]:
    """Each window with `load(position, is_real)` of its taps, for sums that do not separate."""

    @functools.cache
    def loaded(numbers: tuple[int, ...]) -> T:
        taps = [block.taps[number] for block, number in zip(blocks, numbers, strict=True)]
        return load(tuple(tap.position for tap in taps), all_of(*(tap.real for tap in taps)))

    # All the loads come before any result's branch, so that they are in flight together.
    every = list(itertools.product(*(block.windows for block in blocks)))
    values = [list(map(loaded, itertools.product(*(w.taps for w in each)))) for each in every]
    return zip(every, values, strict=True)


def if_they_exist(windows: Windows, body: Callable[[Shape], None]) -> None:
    """Run `body` with the windows' coordinates."""
    exists = all_of(*(window.exists for window in windows))
    branch(exists, lambda: body(tuple(window.output for window in windows)))
