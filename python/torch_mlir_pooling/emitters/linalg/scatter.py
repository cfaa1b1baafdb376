"""Scatters as gathers: each result element looks for the indices that name it."""

from collections.abc import Sequence
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.axes import Indexed, Neighbourhood
from ...ops.elements import Element
from ...ops.pooling import Numbering, Pooling, Scatter
from ...ops.sizes import (
    Condition,
    Shape,
    Size,
    all_of,
    flatten,
    maximum,
    minimum,
    product,
    select,
    unflatten,
)
from ...planner.linalg.stages import LinalgPlan, Search
from .. import arithmetic
from ..checks import check_no_stray_index
from ..control import State, either
from ..indexing import as_element, as_size, let
from ..reducers import Latest, Sent, scatter_reducer
from ..window_loops import fold_in_blocks, fold_window
from .generic import Input, Iteration, tabulate
from .reduction import Reduction
from .sorting import below, bisect, bit_length, sorted_rows
from .stages import emit_stage
from .summaries import greatest
from .tensors import Order, Tensor


def emit_scatter(
    pooling: Pooling, operands: Sequence[Tensor], order: Order, plan: LinalgPlan, context: str
) -> list[Tensor]:
    """A plan has one stage if it knows the windows that the indices lie in, and else a search."""
    scatter = pooling.operation
    assert isinstance(scatter, Scatter)
    if scatter.indices is Numbering.TENSOR:
        # Such an index may name another plane, so every dimension is an axis.
        axes = tuple(map(Indexed, pooling.result_shape, pooling.source_shape))
        pooling = replace(pooling, batch=(), axes=axes)
    reducer = scatter_reducer(pooling)
    if plan.search:
        return _follow_indices(reducer, plan.search, operands, order, context)
    reduction = Reduction(
        plan.stages[0],
        reducer,
        operands,
        order,
        lambda at, _, point: reducer.sent(at, point),
        is_first=True,
        is_last=True,
    )
    return emit_stage(reduction)


def _follow_indices(
    reducer: Sent, search: Search, operands: Sequence[Tensor], order: Order, context: str
) -> list[Tensor]:
    """Indices may point anywhere, so measure how far those of each plane stray.

    Indices that a pooling produced stray by about a window, and a result need look only that far.
    """
    pooling = reducer.pooling
    axes = [Neighbourhood(axis.outputs, axis.length) for axis in pooling.axes]
    *bounds, strays = _measure_reach(pooling, axes, operands[1], search.spreads)

    def measure(values: State, _: Shape) -> Shape:
        *reach, stray = map(as_size, values)
        return product(sum(pair) + 1 for pair in zip(reach[::2], reach[1::2], strict=True)), stray

    if isinstance(reducer, Latest) or search.widest:
        widest, stray = greatest([*bounds, strays], 0, 2, measure, search.spreads)
    if isinstance(reducer, Latest):
        status = arithmetic.convert(stray.at(()), Element.I64, Element.I32)
        check_no_stray_index(status, pooling, context)
    result = Tensor.empty(pooling.result_shape, order, pooling.element)
    (value,) = either(
        search.widest is None or as_size(widest.at(())) <= search.widest,
        [result.value],
        lambda: [_search_neighbourhoods(reducer, axes, bounds, operands, order).value],
        lambda: [_search_sorted(reducer, operands, order).value],
    )
    return [replace(result, value=value)]


def _target(sent_to: ir.Value, pooling: Pooling) -> tuple[Condition, Size]:
    """Whether an index lies in its plane, and the index, or else 0."""
    plane = as_element(product(pooling.lengths), Element.I64)
    inside = all_of(below(arithmetic.constant(-1, Element.I64), sent_to), below(sent_to, plane))
    return inside, let(select(inside, as_size(sent_to), 0))


def _measure_reach(
    pooling: Pooling, axes: Sequence[Neighbourhood], indices: Tensor, spreads: bool
) -> list[Tensor]:
    """By plane and axis, how far a source lies before and after its target's place.

    A last tensor has 1 for each plane in which an index is out of range.
    """
    batch = len(pooling.batch)

    def measure(values: State, point: Shape) -> Shape:
        inside, target = _target(values[0], pooling)
        reach: list[Size] = []
        for axis, source, at in zip(
            axes, point[batch:], unflatten(target, pooling.lengths), strict=True
        ):
            # No number is ever negative: with signed offsets, NVIDIA's Vulkan driver lost values.
            place = let(select(inside, axis.place(at), source))
            later = let(maximum(place, source))
            reach += later - source, later - place
        return (*reach, select(inside, 0, 1))

    return greatest([indices], batch, 2 * len(axes) + 1, measure, spreads)


def _search_neighbourhoods(
    reducer: Sent,
    axes: Sequence[Neighbourhood],
    bounds: Sequence[Tensor],
    operands: Sequence[Tensor],
    order: Order,
) -> Tensor:
    pooling = reducer.pooling
    batch = len(pooling.batch)
    readers = [operand.reader() for operand in operands]

    def body(at: Iteration) -> State:
        reach = [as_size(bound) for bound in at.inputs]
        reached = [
            replace(axis, before=before, after=after)
            for axis, before, after in zip(axes, reach[::2], reach[1::2], strict=True)
        ]

        def read(position: Shape) -> State:
            pair = [reader(at.point[:batch] + position) for reader in readers]
            return reducer.sent(pair, at.point)

        return reducer.finish(fold_window(reducer, reached, at.point[batch:], read), at.point)

    inputs = [Input(bound, lambda point, _: point[:batch]) for bound in bounds]
    return tabulate(pooling.result_shape, order, pooling.result_elements, body, inputs)[0]


def _search_sorted(reducer: Sent, operands: Sequence[Tensor], order: Order) -> Tensor:
    """Sort the sources of each plane by target, so that a result finds its own by bisection."""
    pooling = reducer.pooling
    batch, count = len(pooling.batch), let(product(pooling.outputs))
    values, indices = (operand.reader() for operand in operands)

    def key(target: Size, source: Size = 0) -> ir.Value:
        high, base, low = (as_element(size, Element.I64) for size in (target, count, source))
        return arith.addi(arith.muli(high, base), low)

    def keyed(at: Iteration) -> State:
        *plane, source = at.point
        inside, target = _target(indices((*plane, *unflatten(source, pooling.outputs))), pooling)
        return [key(select(inside, target, product(pooling.lengths)), source)]

    (unsorted,) = tabulate((*pooling.batch, count), tuple(range(batch + 1)), [Element.I64], keyed)
    keys, steps = sorted_rows(unsorted).reader(), bit_length(count)

    def body(at: Iteration) -> State:
        plane, target = at.point[:batch], let(flatten(at.point[batch:], pooling.lengths))

        def find(wanted: ir.Value) -> Size:
            return bisect(
                0, count, steps, lambda n: below(keys((*plane, minimum(n, count - 1))), wanted)
            )

        lowest = key(target)
        first, last = find(lowest), find(key(target + 1))

        def visit(number: Size, state: State) -> State:
            source = as_size(arith.subi(keys((*plane, first + number)), lowest))
            value = values(plane + unflatten(source, pooling.outputs))
            return reducer.combine(state, reducer.lift(value, ()))

        total = fold_in_blocks(reducer, let(last - first), None, reducer.identity(), visit)
        return reducer.finish(total, at.point)

    return tabulate(pooling.result_shape, order, pooling.result_elements, body)[0]
