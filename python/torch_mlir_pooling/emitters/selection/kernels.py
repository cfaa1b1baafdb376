"""The CPU's kernels. Those that sort list the candidates of a row first, and sort by radix."""

import math
from collections.abc import Callable, Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from ...ops.elements import Element
from ...ops.selection import Ranking
from ...ops.sizes import Condition, Size, maximum, product, select, symbol
from ...planner.selection import (
    FEWEST_FOR_WIDE,
    NARROW_DIGIT,
    WIDE_DIGIT,
    NonZerosPlan,
    RankingPlan,
    SuppressionPlan,
    sort_bytes,
)
from ..arithmetic import constant, convert, splat
from ..control import State, fold, repeat, update_if
from ..indexing import as_element, as_size, index, let, truth
from ..kernels.convention import Arguments
from ..kernels.memory import Buffer
from ..ordered_bits import exactly_greater
from .comparisons import Box, box_of, long, overlaps, sort_key


def emit_ranking(plan: RankingPlan, arguments: Arguments, buffers: Sequence[Buffer]) -> None:
    ranking, (source, result) = plan.ranking, buffers
    length, count = ranking.length, ranking.count

    def rank(row: Size) -> None:
        values = source + row * length
        bound = _bound_on_keys(values, ranking)

        def may_count(value: ir.Value) -> Condition:
            return symbol(arith.cmpi(arith.CmpIPredicate.ule, sort_key(value, ranking), bound))

        places, _ = _sorted(values, ranking, may_count, arguments.scratch)

        def copy(n: Size) -> None:
            (result + (row * count + n)).store(
                convert((places + n).load(), Element.I32, Element.I64)
            )

        repeat(0, count, copy)

    repeat(*arguments.units(product(ranking.batch)), rank)


def _bound_on_keys(values: Buffer, ranking: Ranking) -> ir.Value:
    """A key that `count` elements do not exceed: the worst of the best of so many blocks."""
    if ranking.count == ranking.length:
        return long(-1)
    size = let(ranking.length // maximum(ranking.count, 1))

    def best(place: Size, state: State) -> State:
        return [arith.minui(state[0], sort_key((values + place).load(), ranking))]

    def worst(block: Size, state: State) -> State:
        blocks = fold(block * size, (block + 1) * size, [long(-1)], best)
        return [arith.maxui(state[0], blocks[0])]

    return fold(0, ranking.count, [long(0)], worst)[0]


def _sorted(
    values: Buffer, ranking: Ranking, is_wanted: Callable[[ir.Value], Condition], scratch: ir.Value
) -> tuple[Buffer, Size]:
    """The places of a row's wanted elements in order, and their number."""
    room, keys = ranking.length, Buffer(scratch, Element.I64)
    places = Buffer((keys + 2 * room).pointer, Element.I32)
    counters = places + 2 * room

    def offer(place: Size, state: State) -> State:
        value, end = (values + place).load(), symbol(state[0])

        def append() -> State:
            (keys + end).store(sort_key(value, ranking))
            (places + end).store(as_element(place, Element.I32))
            return [index(end + 1)]

        return update_if(is_wanted(value), state, append)

    count = symbol(fold(0, room, [index(0)], offer)[0])
    bits = let(select(count < FEWEST_FOR_WIDE, NARROW_DIGIT, WIDE_DIGIT))
    digits = let(select(count < FEWEST_FOR_WIDE, 2**NARROW_DIGIT, 2**WIDE_DIGIT))
    passes = let(ranking.element.bits // bits)

    def distribute(number: Size) -> None:
        """From one copy to the other, by one digit. Keys with the same digit keep their order."""
        old, new = let(number % 2 * room), let((number + 1) % 2 * room)
        shift, mask = (as_element(size, Element.I64) for size in (number * bits, digits - 1))

        def claim(key: ir.Value) -> Size:
            counter = counters + as_size(arith.andi(arith.shrui(key, shift), mask))
            claimed = counter.load()
            counter.store(arith.addi(claimed, constant(1, Element.I32)))
            return as_size(claimed)

        def start(digit: Size, state: State) -> State:
            total = arith.addi(state[0], (counters + digit).load())
            (counters + digit).store(state[0])
            return [total]

        def tally(n: Size) -> None:
            claim((keys + (old + n)).load())

        def move(n: Size) -> None:
            key = (keys + (old + n)).load()
            slot = let(new + claim(key))
            (keys + slot).store(key)
            (places + slot).store((places + (old + n)).load())

        counters.fill(digits, constant(0, Element.I32), [2**NARROW_DIGIT])
        repeat(0, count, tally)
        fold(0, digits, [constant(0, Element.I32)], start)
        repeat(0, count, move)

    repeat(0, passes, distribute)
    return places + passes % 2 * room, count


def emit_suppression(
    plan: SuppressionPlan, arguments: Arguments, buffers: Sequence[Buffer]
) -> None:
    suppression, lanes = plan.suppression, plan.lanes
    boxes, scores, limit, *floor, result = buffers
    element, length = suppression.element, suppression.boxes
    most_overlap, lowest = splat(limit.load(), lanes), [buffer.load() for buffer in floor]
    spare = (Buffer(arguments.scratch, Element.I8) + sort_bytes(length)).pointer
    columns = [Buffer(spare, element) + n * plan.column for n in range(len(Box._fields))]

    def is_candidate(score: ir.Value) -> Condition:
        return symbol(exactly_greater(score, lowest[0], element)) if lowest else True

    def is_free(box: Box, kept: Size) -> Condition:
        spread = Box(*(splat(part, lanes) for part in box))

        def meet(first: Size, state: State) -> State:
            others = Box(*((column + first).load(lanes) for column in columns))
            return [arith.ori(state[0], overlaps(others, spread, most_overlap, element))]

        (hits,) = fold(0, kept, [splat(truth(False), lanes)], meet, lanes)
        return symbol(arith.xori(vector.reduction(truth(True).type, "or", hits), truth(True)))

    def suppress(row: Size, listed: State) -> State:
        image = boxes + row // product(suppression.batch[1:]) * length * 4
        places, count = _sorted(
            scores + row * length, suppression.scores, is_candidate, arguments.scratch
        )

        def consider(number: Size, state: State) -> State:
            kept, place = symbol(state[0]), as_size((places + number).load())
            box = box_of([(image + (place * 4 + n)).load() for n in range(4)], suppression)

            def keep() -> State:
                for column, part in zip(columns, box, strict=True):
                    (column + kept).store(part)
                (columns[-1] + (kept + 1)).store(constant(math.nan, element, lanes))
                slot = result + (1 + symbol(listed[0]) + kept)
                slot.store(as_element(row * length + place, Element.I32))
                return [index(kept + 1)]

            return update_if(is_free(box, kept), state, keep)

        def until_full(number: Size, state: State) -> State:
            has_room = symbol(state[0]) < suppression.most
            return update_if(has_room, state, lambda: consider(number, state))

        return [arith.addi(listed[0], fold(0, count, [index(0)], until_full)[0])]

    (total,) = fold(0, product(suppression.batch), [index(0)], suppress)
    result.store(as_element(symbol(total), Element.I32))


def emit_nonzeros(plan: NonZerosPlan, arguments: Arguments, buffers: Sequence[Buffer]) -> None:
    mask, result = buffers

    def offer(place: Size, state: State) -> State:
        """With no branch to mispredict: the next place overwrites one that does not count."""
        (result + (symbol(state[0]) + 1)).store(as_element(place, Element.I32))
        return [index(symbol(state[0]) + as_size((mask + place).load()))]

    result.store(as_element(symbol(fold(0, plan.length, [index(0)], offer)[0]), Element.I32))
