"""Deciding whether results are the oracle's, element by element.

Most elements lie within a small share of their own size. A right one need not, where rounding
decides a tie, a quantization step or the difference of two near numbers. So an element beyond that
is held against how far the oracle's own moves, when each of its ops makes a small random error.
"""

import contextlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...backends.calling.operands import dtype_name, is_tensor
from .oracle import Doubt, NoAnswerError, Oracle
from .precision import PRECISIONS

# Each run settles a tie one way or the other, so this many hardly ever miss ours.
_DISTURBED_RUNS = 16
_MARGIN = 3
# Ties that are settled otherwise shift the mean by at most a quarter of a quantization step.
# Rounding down shifts it by a half.
_MOST_BIAS = 0.35
_RANDOM = Doubt("the model draws random numbers, and compiled code has another generator")


@dataclass(frozen=True)
class Comparison:
    """`error` and `allowed` are those of the element that comes off worst.

    `error` is None where the shapes, or the places of NaN and infinity, differ. With a `doubt`, the
    result differs only where the oracle is no judge.
    """

    name: str
    error: float | None
    allowed: float
    matches: bool
    doubt: Doubt | None = None


def compare(
    oracle: Oracle,
    inputs: Sequence[Any],
    names: Sequence[str],
    found: Sequence[Any],
    wanted: Sequence[Any],
) -> list[Comparison]:
    """Compare the results that were `found` for these inputs with those that the oracle gave."""
    with np.errstate(all="ignore"):
        judges = {
            position: _Judge(found[position], theirs, oracle.steps.get(position, 0.0))
            for position, theirs in enumerate(wanted)
            if not (theirs is None or isinstance(theirs, str))
        }
        contested = {n: judge for n, judge in judges.items() if not judge.accepts()}
        if contested and oracle.is_random(inputs):
            doubts = dict.fromkeys(contested, _RANDOM)
        else:
            doubts = _settle(contested, oracle, inputs)
        return [judge.comparison(names[n], doubts.get(n)) for n, judge in judges.items()]


def _settle(judges: dict[int, "_Judge"], oracle: Oracle, inputs: Sequence[Any]) -> dict[int, Doubt]:
    """Disturb the oracle until the judges accept. Returns the doubts that excuse the rest."""
    failures: list[str] = []
    while judges and len(failures) < _DISTURBED_RUNS:
        try:
            disturbed = oracle.run_disturbed(inputs)
        except NoAnswerError as error:
            failures.append(str(error))
            continue
        for position, judge in judges.items():
            judge.observe(disturbed[position])
        judges = {n: judge for n, judge in judges.items() if not judge.accepts()}
        if any(judge.runs == _DISTURBED_RUNS for judge in judges.values()):
            break
    doubts = {}
    for position, judge in judges.items():
        if not judge.runs and judge.is_near():
            doubts[position] = Doubt(f"a small error cannot be weighed, since {failures[0]}")
    with contextlib.suppress(NoAnswerError):
        for position, doubt in oracle.doubts(inputs).items() if judges else ():
            if position in judges and (
                doubt.is_total or judges[position].accepts(only_finite=True)
            ):
                doubts[position] = doubt
    return doubts


class _Judge:
    """Weighs one result. Of tensors whose sizes differ, it weighs the corner that they share."""

    def __init__(self, found: Any, wanted: Any, step: float) -> None:
        self._wanted, ours = _as_array(wanted), _as_array(found)
        self._error, self._non_finites, self._size_error = self._deviation(ours)
        dtype = dtype_name(wanted if is_tensor(wanted) else np.asarray(wanted))
        self._tolerated = np.zeros_like(self._error)
        if precision := PRECISIONS.get(dtype):
            sizes = np.nan_to_num(np.abs(self._wanted), posinf=0).ravel()
            self._tolerated += precision.tolerance * sizes + precision.negligible
        if step and not self._size_error:
            shift = abs(np.subtract(ours, self._wanted, dtype=float).sum()) / step
            if shift <= _MOST_BIAS * ours.size + math.sqrt(ours.size):
                self._tolerated += step
        # Each element's two largest deviations in the disturbed runs, and the run of the largest.
        self._largest, self._second = np.zeros_like(self._error), np.zeros_like(self._error)
        self._farthest_run = np.zeros(self._error.shape, np.int8)
        self._may_be_non_finite = np.zeros(self._error.shape, bool)
        self._size_deviation = 0.0
        self.runs = 0

    def observe(self, disturbed: Any) -> None:
        deviation, non_finites, size_deviation = self._deviation(_as_array(disturbed))
        self._farthest_run[deviation > self._largest] = self.runs
        self._second = np.maximum(self._second, np.minimum(self._largest, deviation))
        self._largest = np.maximum(self._largest, deviation)
        self._may_be_non_finite |= non_finites
        self._size_deviation = max(self._size_deviation, size_deviation)
        self.runs += 1

    def accepts(self, only_finite: bool = False) -> bool:
        if not self._has_their_form(only_finite):
            return False
        outliers = self._error[self._error > self._allowed(self._largest)]
        if not outliers.size or self.runs < _DISTURBED_RUNS:
            return not outliers.size
        # Steps that cascade can move an element that no disturbed run has moved. Each of those runs
        # has such elements too, when it is judged by the others.
        theirs = self._largest > self._allowed(self._second)
        most = np.bincount(self._farthest_run[theirs]).max(initial=0)
        farthest = self._largest[theirs].max(initial=0)
        return bool(outliers.size <= _MARGIN * most and outliers.max() <= _MARGIN * farthest)

    def is_near(self) -> bool:
        """Whether the largest element's tolerance would cover every error."""
        largest = self._tolerated.max(initial=0)
        return self._has_their_form() and bool(self._error.max(initial=0) <= largest)

    def comparison(self, name: str, doubt: Doubt | None) -> Comparison:
        if not self._has_their_form():
            return Comparison(name, None, 0.0, False, doubt)
        if not self._error.size:
            return Comparison(name, 0.0, 0.0, True)
        allowed = np.nan_to_num(self._allowed(self._largest))
        is_beyond = self._error > allowed
        badness = self._error * is_beyond if is_beyond.any() else self._error / allowed
        worst = np.nan_to_num(badness).argmax()
        error = float(np.nan_to_num(self._error[worst]))
        return Comparison(name, error, float(allowed[worst]), self.accepts(), doubt)

    def _allowed(self, deviation: NDArray[Any]) -> NDArray[Any]:
        return np.asarray(self._tolerated + _MARGIN * deviation)

    def _has_their_form(self, only_finite: bool = False) -> bool:
        has_sizes = self._size_error <= _MARGIN * self._size_deviation
        are_alike = not (self._non_finites > self._may_be_non_finite).any()
        return has_sizes and (only_finite or are_alike)

    def _deviation(self, other: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.bool_], float]:
        """Flat errors, where the non-finite elements differ, and how far the sizes are apart."""
        wanted, size_error = self._wanted, 0.0
        if other.ndim != wanted.ndim:
            other, size_error = wanted, math.inf
        elif other.shape != wanted.shape:
            size_error = float(np.abs(np.subtract(other.shape, wanted.shape)).max())
            corner = tuple(map(slice, map(min, other.shape, wanted.shape)))
            other, given = wanted.copy(), other
            other[corner] = given[corner]
        other, wanted = other.ravel(), wanted.ravel()
        differs = (other != wanted) & ~(np.isnan(other) & np.isnan(wanted))
        are_finite = np.isfinite(wanted) & np.isfinite(other)
        errors = np.abs(np.subtract(other, wanted, dtype=np.result_type(other, wanted, np.float32)))
        # Two large integers can be the same float.
        errors = np.maximum(errors, differs) if wanted.dtype.kind in "iu" else errors
        return np.where(are_finite, errors, 0), differs & ~are_finite, size_error


def _as_array(value: Any) -> NDArray[Any]:
    """The values, in a type that NumPy can compute with."""
    if is_tensor(value):
        is_narrow = value.is_floating_point() and value.itemsize < 4
        value = (value.float() if is_narrow else value).numpy(force=True)
    array = np.asarray(value)
    is_native = array.dtype.kind in "iuc" or array.dtype in (np.float32, np.float64)
    return array if is_native else array.astype(np.float32)
