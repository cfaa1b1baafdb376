"""A whole pooling, stage by stage."""

from collections.abc import Sequence

from ...ops.pooling import AverageGradient, Pooling, Scatter
from ...ops.rules import Rule
from ...ops.sizes import Shape
from ...planner.linalg.stages import LinalgPlan
from ..arithmetic import constant
from ..checks import check_rules
from ..control import State
from ..ordered_bits import exact_reducer
from ..reducers import Reducer, reducer_for
from ..window_loops import fold_window, place_fractional
from .generic import Input, Iteration, tabulate
from .reduction import Reduction
from .scatter import emit_scatter
from .stages import emit_stage
from .tensors import Order, Tensor


def emit_pooling(
    pooling: Pooling,
    plan: LinalgPlan,
    operands: Sequence[Tensor],
    order: Order,
    rules: Sequence[Rule] = (),
    context: str = "",
) -> list[Tensor]:
    """Emit the results, in memory order `order`. `context` leads the message of a failed check."""
    check_rules(rules, context)
    if 0 in pooling.result_shape or 0 in pooling.source_shape:
        return _without_taps(pooling, order)
    if isinstance(pooling.operation, Scatter):
        return emit_scatter(pooling, operands, order, plan, context)
    if pooling.is_fractional:
        return _fractional(pooling, plan, operands, order)
    return _in_stages(pooling, plan, operands[0], order)


def _without_taps(pooling: Pooling, order: Order) -> list[Tensor]:
    """Nothing is read: the gradient is zero, and the mean of nothing is NaN."""
    value = 0 if pooling.is_backward or not pooling.element.is_float else float("nan")
    elements = pooling.result_elements
    values = (constant(value if element.is_float else 0, element) for element in elements)
    return [Tensor.filled(pooling.result_shape, order, filler) for filler in values]


def _reducer(pooling: Pooling, plan: LinalgPlan) -> Reducer:
    return exact_reducer(pooling) if plan.compares_bits else reducer_for(pooling)


def _in_stages(pooling: Pooling, plan: LinalgPlan, source: Tensor, order: Order) -> list[Tensor]:
    reducer, batch = _reducer(pooling, plan), len(pooling.batch)

    def lift(values: State, position: Shape, point: Shape) -> State:
        return reducer.lift(values[0], position[batch:])

    def keep(values: State, position: Shape, point: Shape) -> State:
        return values

    tensors, lifted = [source], False
    if isinstance(pooling.operation, AverageGradient):
        # Divide each window's gradient once, and not once for each of its taps.
        tensors = tabulate(
            source.shape,
            source.order,
            reducer.accumulators,
            lambda at: lift(at.inputs, at.point, at.point),
            [Input(source)],
        )
        lifted = True
    for stage in plan.stages:
        is_last = stage is plan.stages[-1]
        reduction = Reduction(
            stage,
            reducer,
            tensors,
            order if is_last else source.order,
            keep if lifted else lift,
            is_first=not lifted,
            is_last=is_last,
        )
        tensors, lifted = emit_stage(reduction), True
    return tensors


def _fractional(
    pooling: Pooling, plan: LinalgPlan, operands: Sequence[Tensor], order: Order
) -> list[Tensor]:
    source, samples = (operand.reader() for operand in operands)
    batch = len(pooling.batch)

    def body(at: Iteration) -> State:
        plane, window = at.point[:batch], at.point[batch:]
        placed = place_fractional(pooling, window, lambda axis: samples((0, *plane, axis)[-3:]))
        reducer = _reducer(placed, plan)
        state = fold_window(
            reducer, placed.axes, window, lambda tap: reducer.lift(source(plane + tap), tap)
        )
        return reducer.finish(state, at.point)

    return tabulate(pooling.result_shape, order, pooling.result_elements, body)
