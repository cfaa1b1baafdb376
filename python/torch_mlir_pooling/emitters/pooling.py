"""One pooling on tensors, in the form that its plan chose."""

from collections.abc import Sequence

from ..ops.pooling import Pooling
from ..ops.rules import Rule
from ..planner.dispatch import DispatchPlan
from ..planner.pooling import LoweringPlan
from .checks import check_rules
from .iree.dispatch import emit_dispatch
from .linalg.strategies import emit_pooling
from .linalg.tensors import Order, Tensor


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
    return emit_dispatch(pooling, plan, operands, order, context)
