"""What is done to a convolution's constants at compile time."""

import itertools
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ops.convolution import Convolution, Weights
from ...ops.epilogue import Add, Divide, Epilogue, Operand, Quantize, Scale, Spread, Step
from .direct import DirectPlan


def folded(
    convolution: Convolution, weights: Weights, tables: dict[int, NDArray[Any]]
) -> tuple[Convolution, Weights]:
    """Merge the epilogue's first constant steps, and the scales, into one scale and one bias.

    Float weights take that scale in. `tables` has the constant operands, and gains the new ones.
    """
    scale = weights.scales.reshape(-1).astype(np.float64)
    scale *= convolution.stored.scale if convolution.stored else 1
    bias, rest = np.zeros_like(scale), convolution.epilogue
    while rest and (term := _constant_term(rest[0], tables)) is not None:
        if isinstance(rest[0], Add):
            bias = bias + term
        else:
            scale, bias = scale * term, bias * term
        rest = rest[1:]

    def table(values: NDArray[Any]) -> Operand:
        tables[number := min([0, *tables]) - 1] = values.astype(np.float32)
        return Operand(number, Spread.CHANNELS)

    steps: list[Step] = []
    if weights.values.dtype.kind != "f":
        steps.append(Scale(table(scale)))
    elif (scale != 1).any():
        spread = scale.astype(np.float32).reshape(
            *weights.scales.shape, 1, *[1] * len(convolution.axes)
        )
        weights = replace(weights, values=weights.values * spread)
    if bias.any():
        steps.append(Add(table(bias)))
    return replace(convolution, epilogue=(*steps, *_without_division(rest))), weights


def _without_division(steps: Epilogue) -> Epilogue:
    """Sums already differ from the float path's in the last place, so their quantize may too."""
    for number, step in enumerate(steps):
        if isinstance(step, Quantize):
            faster = Quantize(replace(step.stored, by_reciprocal=True))
            return (*steps[:number], faster, *steps[number + 1 :])
    return steps


def _constant_term(step: Step, tables: dict[int, NDArray[Any]]) -> Any:
    """What a step adds or multiplies by, if that is a finite constant."""
    if not isinstance(step, Scale | Divide | Add):
        return None
    term = tables.get(step.term.number) if isinstance(step.term, Operand) else step.term
    if not isinstance(term, float | np.ndarray):
        return None
    with np.errstate(divide="ignore"):
        number = np.reciprocal(term, dtype=np.float64) if isinstance(step, Divide) else term
    return number if np.isfinite(number).all() else None


def packed(plan: DirectPlan, weights: Weights) -> NDArray[Any]:
    """The weights in the order in which the kernel reads them: by block, word and feature."""
    groups, *phases, blocks = plan.block_grid
    firsts = [[plan.first_feature(group, n) for n in range(blocks)] for group in range(groups)]
    # A block that is wider than the features repeats the last of them.
    features = np.array(firsts)[..., None] + np.arange(plan.tile.block).clip(max=plan.width - 1)
    kernel = [1 + max(tap for phase in axis.phases for tap in phase.taps) for axis in plan.axes]
    values = np.moveaxis(weights.values.reshape(-1, plan.channels, *kernel), 1, -1)
    zero_points = weights.zero_points.reshape(-1)
    result: Any = np.empty((groups, *phases, blocks, plan.block_size), values.dtype)
    for phase in itertools.product(*map(range, phases)):
        words = _in_words(plan, values, zero_points, phase)
        place = result[:, *phase]
        body = words[features].swapaxes(2, 3)
        place[..., plan.header_size :] = body.reshape(groups, blocks, -1)
        if plan.products.has_header:
            place[..., : plan.header_size] = (
                _header(plan, words, zero_points)[features]
                .reshape(groups, blocks, -1)
                .view(np.int8)
            )
    return np.ravel(result)


def _in_words(
    plan: DirectPlan, values: NDArray[Any], zero_points: NDArray[Any], phase: tuple[int, ...]
) -> NDArray[Any]:
    """One phase's weights by feature, word and element. What fills a word up stands for zero."""
    for number, (axis, at) in enumerate(zip(plan.axes, phase, strict=True), 1):
        if len(axis.phases) > 1 or axis.phases[0].taps[0]:
            values = values.take(np.array(axis.phases[at].taps, np.intp), number)
    if plan.merges_row:
        run = values.shape[-2] * values.shape[-1]
        values = values.reshape(*values.shape[:-2], 1, run)
    *taps, words = plan.weight_grid
    room = np.empty((len(values), *taps, words * plan.products.depth), values.dtype)
    room.reshape(len(values), -1)[:] = zero_points[:, None]
    room[tuple(map(slice, values.shape))] = values
    return room.reshape(len(values), -1, plan.products.depth)


def _header(plan: DirectPlan, words: NDArray[Any], zero_points: NDArray[Any]) -> NDArray[Any]:
    products = plan.products
    if products.centres_weights:
        return zero_points.astype(products.staged.value)[:, None].repeat(products.depth, 1)
    # The source keeps its zero point, whose products the sums start without.
    return np.asarray(-products.padding * words.sum((1, 2), np.int64)).astype(np.int32)
