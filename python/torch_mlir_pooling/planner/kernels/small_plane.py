"""The kernel that holds a whole plane in registers, and shuffles along each axis in turn."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from ...ops.axes import Axis
from ...ops.sizes import flatten, is_constant, maximum, product, provably
from .chunks import Steps, Term
from .plan import KernelPlan, PlanningContext


@dataclass(frozen=True)
class SmallPlanePlan(KernelPlan):
    name = "small-plane"
    reason = "a few registers hold the whole plane"

    # From the flat source plane to the flat result plane.
    steps: Steps

    @classmethod
    def attempt(cls, context: PlanningContext) -> Self | None:
        pooling, tuning = context.pooling, context.tuning
        axes = pooling.gathering_axes
        if context.channels != 1 or pooling.has_indices:
            return None
        if not is_constant(axes) or 0 in (*pooling.lengths, *pooling.outputs):
            return None
        # No step's result is larger than this.
        largest = product(maximum(axis.length, axis.outputs) for axis in axes)
        assert isinstance(largest, int)
        registers = -(-largest // context.lanes)
        shuffles = registers * sum(axis.most_taps or 0 for axis in axes)
        if registers > tuning.plane_registers or shuffles > tuning.plane_shuffles:
            return None
        steps = _steps(axes, context.is_max)
        return cls(context.problem, context.work(()), context.load_plan(()), steps)

    @classmethod
    def pays_for(cls, context: PlanningContext) -> bool:
        # Packing the rows together pays only where each would leave much of its registers empty.
        row = context.pooling.axes[-1]
        longest = context.lanes if row.sliding and not row.overlaps else context.lanes * 3 // 2
        return not row.covers and provably(row.length < longest)


def _steps(axes: Sequence[Any], idempotent: bool) -> Steps:
    shape = [axis.length for axis in axes]
    steps: list[tuple[Term, ...]] = []
    for number, axis in enumerate(axes):
        before, shape = shape, [*shape[:number], axis.outputs, *shape[number + 1 :]]
        windows = [_taps(axis, output, idempotent) for output in range(axis.outputs)]
        by_lane: list[list[Any]] = [
            [
                None if tap is None else flatten((*at[:number], tap, *at[number + 1 :]), before)
                for tap in windows[at[number]]
            ]
            for at in itertools.product(*map(range, shape))
        ]
        steps.append(tuple(Term(number, lanes) for lanes in zip(*by_lane, strict=True)))
    return tuple(steps)


def _taps(axis: Axis, output: int, idempotent: bool) -> list[Any]:
    taps = [axis.tap(output, number) for number in range(axis.most_taps or 0)]
    # Reading a real tap twice saves blending in the identity.
    spare = next((position for position, real in taps if real and idempotent), None)
    return [position if real else spare for position, real in taps]
