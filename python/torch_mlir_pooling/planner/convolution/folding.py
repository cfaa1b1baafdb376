"""Folding the constant steps after a convolution into its weights and its bias."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ops.convolution import Convolution, Weights
from ...ops.elements import Element
from ...ops.epilogue import Add, Divide, Epilogue, Operand, Quantize, Scale, Spread, Step

_MOST_FOLDED = 2.0**40


def folded(
    convolution: Convolution, weights: Weights, tables: dict[int, NDArray[Any]]
) -> tuple[Convolution, Weights]:
    """Merge the epilogue's first constant steps, and the scales, into one scale and one bias.

    Weights in f32 take that scale in. `tables` has the constant operands, and gains the new ones.
    """
    scale = weights.scales.reshape(-1).astype(np.float64)
    scale *= convolution.stored.scale if convolution.stored else 1
    bias, rest = np.zeros_like(scale), convolution.epilogue
    while rest and (term := _constant_term(rest[0], tables)) is not None:
        merged = (scale, bias + term) if isinstance(rest[0], Add) else (scale * term, bias * term)
        if not (isinstance(rest[0], Add) or _is_moderate(merged[0])):
            break
        (scale, bias), rest = merged, rest[1:]

    def table(values: NDArray[Any]) -> Operand:
        tables[number := min([0, *tables]) - 1] = values.astype(np.float32)
        return Operand(number, Spread.CHANNELS)

    steps: list[Step] = []
    if weights.element is not Element.F32 or _largest(weights.values) >= _MOST_FOLDED:
        steps += [Scale(table(scale))] if (scale != 1).any() else []
    elif (scale != 1).any():
        ones = [1] * (1 + len(convolution.axes))
        spread = scale.astype(np.float32).reshape(*weights.scales.shape, *ones)
        weights = replace(weights, values=weights.values * spread)
    if bias.any():
        steps.append(Add(table(bias)))
    return replace(convolution, epilogue=(*steps, *_without_division(rest))), weights


def _largest(values: NDArray[Any]) -> float:
    return float(max(values.max(), -values.min()))


def _is_moderate(scale: NDArray[Any]) -> bool:
    """Whether weights that take it in stay clear of the ends of f32."""
    sizes = np.abs(scale[scale != 0])
    return bool(((sizes > 1 / _MOST_FOLDED) & (sizes < _MOST_FOLDED)).all())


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
