"""One pooling on tensors, in the form that its plan chose."""

import functools
from collections.abc import Sequence

from ..ops.elements import Element
from ..ops.pooling import Max, Numbering, Pooling
from ..ops.rules import Rule
from ..planner.dispatch import DispatchPlan
from ..planner.pooling import LoweringPlan
from .checks import check_no_stray_index, check_rules
from .control import State
from .iree.dispatch import emit_dispatch
from .linalg.generic import Input, Iteration, laid_out, tabulate
from .linalg.strategies import emit_pooling
from .linalg.tensors import Order, Tensor
from .reducers import LargestAndIndex


def emit_lowering(
    pooling: Pooling,
    plan: LoweringPlan,
    operands: Sequence[Tensor],
    order: Order,
    rules: Sequence[Rule] = (),
    context: str = "",
) -> list[Tensor]:
    """Emit the results, in memory order `order`. `context` leads the message of a failed check."""
    if not isinstance(plan, DispatchPlan):
        return emit_pooling(pooling, plan, operands, order, rules, context)
    check_rules(rules, context)
    source, *others = operands
    # Indices lie in memory like the values that they go with, and samples in their logical order.
    others = [laid_out(o, source.order if pooling.is_backward else sorted(o.order)) for o in others]
    check = functools.partial(check_no_stray_index, pooling=pooling, context=context)
    results = emit_dispatch(plan, [source, *others], pooling.result_shape, source.order, check)
    if pooling.has_indices and pooling.operation != Max(Numbering.PLANE):
        results[1] = _renumbered(results[1], pooling)
    return [laid_out(result, order) for result in results]


def _renumbered(within_plane: Tensor, pooling: Pooling) -> Tensor:
    """A kernel counts indices within a plane, where ONNX counts through the whole tensor."""

    def body(at: Iteration) -> State:
        return [LargestAndIndex(pooling).numbered(at.inputs[0], at.point)]

    shape, order = within_plane.shape, within_plane.order
    return tabulate(shape, order, [Element.I64], body, [Input(within_plane)])[0]
