"""One pooling on tensors, in the form that its plan chose."""

from collections.abc import Sequence

from ..description.pooling import Pooling
from ..description.rules import Rule
from ..planner.lowering import LoweringPlan
from .linalg.pooling import emit_pooling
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
    return emit_pooling(pooling, plan, operands, order, rules, context)
