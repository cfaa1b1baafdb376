"""How the pass lowers one pooling for a target: to linalg, or to the dispatch of a kernel."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from ..errors import InputError
from ..ops.pooling import Pooling
from .dispatch import DispatchPlan, drawback, obstacle, plan_dispatch
from .kernels.choice import KERNELS
from .linalg import strategies
from .targets.target import Target

# Each kind has a `strategy` and a `reason`, for the report.
LoweringPlan: TypeAlias = strategies.LinalgPlan | DispatchPlan


def strategy_names(target: Target) -> list[str]:
    """The names that can be forced for `target`."""
    return [*strategies.STRATEGIES, *(KERNELS if target.kernels else ())]


def check_strategy(strategy: str | None, target: Target) -> None:
    names = strategy_names(target)
    if strategy not in (None, *names):
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(names)}")


def plan_lowering(
    pooling: Pooling,
    forced: str | None,
    target: Target,
    order: Sequence[int],
) -> LoweringPlan:
    """Plan for a source whose dimensions lie in memory in `order`."""
    if target.kernels is None or forced in strategies.STRATEGIES:
        return strategies.plan(pooling, forced, target, order)
    why_linalg = obstacle(pooling, order) or (None if forced else drawback(pooling, target.kernels))
    if why_linalg is None:
        return plan_dispatch(pooling, forced, target.kernels, order)
    linalg = strategies.plan(pooling, None, target, order)
    return replace(linalg, reason=f"{linalg.reason}; linalg and no kernel, since {why_linalg}")
