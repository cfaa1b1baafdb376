"""How the pass lowers one pooling for a target."""

from collections.abc import Sequence
from typing import TypeAlias

from ..description.pooling import Pooling
from ..targets.target import Target
from .linalg import strategies

# Each kind has a `strategy` and a `reason`, for the report.
LoweringPlan: TypeAlias = strategies.LinalgPlan


def strategy_names(target: Target) -> list[str]:
    """The names that can be forced for `target`."""
    return list(strategies.STRATEGIES)


def check_strategy(strategy: str | None, target: Target) -> None:
    strategies.check_strategy(strategy)


def plan_lowering(
    pooling: Pooling,
    forced: str | None,
    target: Target,
    operand_orders: Sequence[Sequence[int]],
    result_order: Sequence[int],
) -> LoweringPlan:
    """Plan for operands and results whose dimensions lie in memory in these orders."""
    return strategies.plan(pooling, forced, target, operand_orders[0])
