"""The selections on tensors: through a kernel if there is a plan, and else in linalg."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.selection import NonZeros, Ranking, Suppression
from ...ops.sizes import (
    Shape,
    Size,
    all_of,
    equal,
    flatten,
    maximum,
    product,
    select,
    symbol,
    unflatten,
)
from ...planner.dispatch import DispatchPlan
from ..arithmetic import constant, equals, type_of
from ..control import State, choose, fold_while, update_if
from ..indexing import as_element, as_size, index, let, truth
from ..iree.dispatch import emit_dispatch
from ..linalg.generic import Input, Iteration, generic, laid_out, reduced, table
from ..linalg.sorting import sorted_rows
from ..linalg.tensors import Tensor, row_major
from ..ordered_bits import exactly_greater
from .comparisons import Box, box_of, long, overlaps, sort_key

# What has become of a box.
_DROPPED, _KEPT, _PENDING = range(3)


def _table(
    shape: Shape, element: Element, body: Callable[[Iteration], ir.Value], *inputs: Tensor
) -> Tensor:
    return table(shape, element, lambda at: [body(at)], *map(Input, inputs))


def _taken(source: Tensor, places: Tensor, element: Element) -> Tensor:
    read = source.reader()
    shape = places.shape
    return _table(shape, element, lambda at: read((*at.point[:-1], as_size(*at.inputs))), places)


def emit_ranking(ranking: Ranking, plan: DispatchPlan | None, source: Tensor) -> list[Tensor]:
    """The values and their places."""
    shape = ranking.result_shape
    if plan:
        order = row_major(shape)
        (places,) = emit_dispatch(plan, [laid_out(source, order)], shape, order)
    else:
        places = _merge_sorted(ranking, source).sliced((0,) * len(shape), shape)
    return [_taken(source, places, ranking.element), places]


def _merge_sorted(ranking: Ranking, source: Tensor) -> Tensor:
    """The places. A key and a place must fit an i64, so a wide key takes a sort for each half."""

    def by_bits(values: Tensor, shift: int) -> Tensor:
        def tagged(at: Iteration) -> ir.Value:
            shifted = arith.shrui(sort_key(at.inputs[0], ranking), long(shift))
            key = arith.andi(shifted, long(2**32 - 1))
            return arith.ori(arith.shli(key, long(31)), as_element(at.point[-1], Element.I64))

        merged = sorted_rows(_table(source.shape, Element.I64, tagged, values))
        low = long(2**31 - 1)
        return _table(source.shape, Element.I64, lambda at: arith.andi(at.inputs[0], low), merged)

    places = by_bits(source, 0)
    if ranking.element.bits <= 32:
        return places
    return _taken(places, by_bits(_taken(source, places, ranking.element), 32), Element.I64)


def emit_nonzeros(nonzeros: NonZeros, plan: DispatchPlan | None, mask: Tensor) -> Tensor:
    if plan:
        listed = _dispatched(plan, [mask], product(mask.shape))
    else:
        listed = _listed(mask, lambda point: point)
    return _coordinates(listed, mask.shape, nonzeros.result_shape[1:])


def emit_suppression(
    suppression: Suppression, plan: DispatchPlan | None, operands: Sequence[Tensor]
) -> Tensor:
    if plan:
        listed = _dispatched(plan, operands, product(suppression.batch) * suppression.most)
    else:
        listed = _listed_in_rounds(suppression, *operands)
    return _coordinates(listed, suppression.scores.source_shape, suppression.result_shape[1:])


def _dispatched(plan: DispatchPlan, operands: Sequence[Tensor], most: Size) -> Tensor:
    operands = [laid_out(operand, row_major(operand.shape)) for operand in operands]
    return emit_dispatch(plan, operands, (1 + most,), (0,))[0]


def _coordinates(listed: Tensor, shape: Shape, columns: Shape) -> Tensor:
    """`listed` has a count, and then so many flat places in a tensor of this shape."""
    # The bound spares each later op a check of its size.
    count, read = let(maximum(as_size(listed.at((0,))), 0)), listed.reader()

    def coordinate(at: Iteration) -> ir.Value:
        *others, found = unflatten(as_size(read((at.point[0] + 1,))), shape)
        for axis, other in enumerate(others):
            found = select(equal(at.point[1], axis), other, found)
        return as_element(found, Element.I64)

    return _table((count, *columns), Element.I64, coordinate)


def _listed_in_rounds(
    suppression: Suppression, boxes: Tensor, scores: Tensor, limit: Tensor, *floor: Tensor
) -> Tensor:
    """In each round, every row keeps its best pending box, and drops those that overlap it."""
    ranked, order = emit_ranking(suppression.scores, None, scores)
    shape, element = order.shape, suppression.element
    read_order, read_box = order.reader(), boxes.reader()

    def number(tensor: Tensor) -> ir.Value:
        return tensor.at((0,) * len(tensor.shape))

    def box_at(row: Sequence[Size], rank: Size) -> Box:
        place = as_size(read_order((*row, rank)))
        return box_of([read_box((*row[:1], place, n)) for n in range(4)], suppression)

    def first_fate(at: Iteration) -> ir.Value:
        counts = exactly_greater(at.inputs[0], number(floor[0]), element) if floor else truth(True)
        return arith.select(counts, _fate(_PENDING), _fate(_DROPPED))

    def next_fates(fates: Tensor) -> Tensor:
        def first_pending(at: Iteration) -> State:
            earlier = arith.minsi(at.outputs[0], as_element(at.taps[0], Element.I32))
            return [arith.select(equals(at.inputs[0], _fate(_PENDING)), earlier, at.outputs[0])]

        last = as_element(suppression.boxes - 1, Element.I32)
        (firsts,) = generic(
            [Input(fates, lambda row, taps: (*row, *taps))],
            [Tensor.filled(shape[:-1], row_major(shape[:-1]), last)],
            first_pending,
            reductions=1,
        )
        read_first = firsts.reader()

        def settle(at: Iteration) -> ir.Value:
            *row, rank = at.point
            best, (fate,) = as_size(read_first(row)), at.inputs
            drops = overlaps(box_at(row, best), box_at(row, rank), number(limit), element)
            other = arith.select(drops, _fate(_DROPPED), fate)
            (found,) = choose(equal(rank, best), [_fate(_KEPT)], [other])
            return arith.select(equals(fate, _fate(_PENDING)), found, fate)

        return _table(shape, Element.I32, settle, fates)

    fates = _table(shape, Element.I32, first_fate, ranked)

    def goes_on(rounds: ir.Value, state: ir.Value) -> ir.Value:
        pending = _count(replace(fates, value=state), _PENDING)
        return truth(all_of(symbol(rounds) < suppression.most, pending > 0))

    def next_round(rounds: ir.Value, state: ir.Value) -> State:
        return [index(symbol(rounds) + 1), next_fates(replace(fates, value=state)).value]

    _, last = fold_while(goes_on, [index(0), fates.value], next_round)
    return _listed(replace(fates, value=last), lambda at: (*at[:-1], as_size(read_order(at))))


def _listed(fates: Tensor, origin: Callable[[Shape], Shape]) -> Tensor:
    """As a kernel lists them: the `origin` of each element that is kept."""
    shape, total, read_fate = fates.shape, product(fates.shape), fates.reader()

    def is_kept(at: Iteration) -> ir.Value:
        return _flag(read_fate(unflatten(at.point[0], shape)), _KEPT)

    flags = _table((total,), Element.I32, is_kept)
    count = _count(flags.unfused(), _KEPT)
    read_place = _merge_sorted(Ranking((), total, total, Element.I32, True), flags).reader()

    def entry(at: Iteration) -> ir.Value:
        def place() -> State:
            point = unflatten(as_size(read_place((at.point[0] - 1,))), shape)
            return [index(flatten(origin(point), shape))]

        (found,) = update_if(at.point[0] > 0, [index(count)], place)
        return as_element(symbol(found), Element.I32)

    return _table((count + 1,), Element.I32, entry)


def _flag(found: ir.Value, fate: int) -> ir.Value:
    return arith.extui(type_of(Element.I32), equals(found, arith.constant(found.type, fate)))


def _fate(fate: int) -> ir.Value:
    return constant(fate, Element.I32)


def _count(fates: Tensor, fate: int) -> Size:
    total = reduced(fates, lambda count, found: arith.addi(count, _flag(found, fate)))
    return as_size(total.at(()))
