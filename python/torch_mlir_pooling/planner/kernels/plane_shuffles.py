"""Pooling a whole small plane within registers, as one table of lane shuffles for each axis."""

import itertools
from collections.abc import Sequence
from typing import Any

from ...description.axes import Axis
from ...description.sizes import flatten
from .row_shuffles import Steps, Term


def plane_steps(axes: Sequence[Any], idempotent: bool) -> Steps:
    """The steps from a flat source plane to a flat result plane. Every size must be constant."""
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
