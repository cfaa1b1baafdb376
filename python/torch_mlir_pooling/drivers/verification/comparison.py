"""Deciding whether results are the oracle's.

Most results lie within a small tolerance. A right one need not, where rounding decides a tie, a
quantization step or the difference of two near numbers. So a result beyond the tolerance is held
against what the oracle itself makes of small errors in each op.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...backends.calling.operands import dtype_name, is_tensor
from .oracle import DoubtError, NoAnswerError, Oracle

# A whole network reorders many sums, so errors are relative to each tensor's largest magnitude.
_TOLERANCE = {
    "bfloat16": 5e-2,
    "float16": 1e-2,
    "float32": 1e-3,
    "float64": 1e-8,
    "complex64": 1e-3,
    "complex128": 1e-8,
}
# From here on, a value that is exactly right may be a mask's, and must not hide the others.
_MASK = 1e4
# IREE flushes subnormal numbers to zero.
_NEGLIGIBLE = 1e-35
_QUANTIZATION_STEPS = 2
# The relative error that a disturbed run gives each op's result.
DISTURBANCE = {"bfloat16": 2**-7, "float16": 2**-10, "float32": 2**-15, "float64": 2**-40}
# Each run settles a tie one way or the other, so this many hardly ever miss ours.
_DISTURBED_RUNS = 16
_MARGIN = 3


@dataclass(frozen=True)
class Comparison:
    """`error` is None where the shapes, or the places of NaN and infinity, differ."""

    name: str
    error: float | None
    allowed: float
    matches: bool


class _Distance(NamedTuple):
    """How far a tensor is from the oracle's. No measure alone sees both local and broad faults."""

    largest: float
    norm: float
    differing_non_finites: float


def compare(
    oracle: Oracle,
    inputs: Sequence[Any],
    names: Sequence[str],
    found: Sequence[Any],
    wanted: Sequence[Any],
) -> list[Comparison]:
    """Compare the results that were `found` for these inputs with those that the oracle gave.

    Raises `DoubtError` if they differ where the oracle is no judge.
    """
    judges = {
        position: _Judge(found[position], theirs, oracle.steps.get(position, 0.0))
        for position, theirs in enumerate(wanted)
        if not (theirs is None or isinstance(theirs, str))
    }
    if not all(judge.accepts for judge in judges.values()) and (doubt := oracle.doubt(inputs)):
        raise DoubtError(doubt)
    with contextlib.suppress(NoAnswerError):
        for _ in range(_DISTURBED_RUNS):
            if not (open_cases := [n for n, judge in judges.items() if not judge.accepts]):
                break
            disturbed = oracle.run_disturbed(inputs)
            for position in open_cases:
                judges[position].allow(disturbed[position])
    return [judge.comparison(names[position]) for position, judge in judges.items()]


class _Judge:
    """Weighs one result."""

    def __init__(self, found: Any, wanted: Any, step: float) -> None:
        self._wanted, ours = _as_array(wanted), _as_array(found)
        tolerance = _TOLERANCE.get(dtype_name(wanted if is_tensor(wanted) else np.asarray(wanted)))
        self._tolerated = _QUANTIZATION_STEPS * step * (1 + 1e-5)
        self._is_mask: Any = False
        if tolerance and not step and ours.shape == self._wanted.shape:
            magnitudes = np.abs(self._wanted)
            self._is_mask = (magnitudes >= _MASK) & (ours == self._wanted)
            largest = magnitudes[np.isfinite(magnitudes) & ~self._is_mask].max(initial=0)
            self._tolerated = tolerance * float(largest) + _NEGLIGIBLE
        self._distance = self._distance_to(ours)
        self._allowed = _Distance(0, 0, 0)

    @property
    def accepts(self) -> bool:
        ours, allowed = self._distance, self._allowed
        is_close = ours.largest <= allowed.largest and ours.norm <= allowed.norm
        has_their_non_finites = ours.differing_non_finites <= allowed.differing_non_finites
        return has_their_non_finites and (is_close or ours.largest <= self._tolerated)

    def allow(self, disturbed: Any) -> None:
        pairs = zip(self._allowed, self._distance_to(disturbed), strict=True)
        self._allowed = _Distance(*(max(old, _MARGIN * new) for old, new in pairs))

    def comparison(self, name: str) -> Comparison:
        error = None if self._distance.differing_non_finites else self._distance.largest
        allowed = min(max(self._tolerated, self._allowed.largest), np.finfo(float).max)
        return Comparison(name, error, float(allowed), self.accepts)

    def _distance_to(self, value: Any) -> _Distance:
        other, wanted = _as_array(value), self._wanted
        if other.shape != wanted.shape:
            return _Distance(np.inf, np.inf, np.inf)
        differs = (other != wanted) & ~(np.isnan(other) & np.isnan(wanted))
        are_finite = np.isfinite(wanted) & np.isfinite(other)
        with np.errstate(all="ignore"):
            errors = np.abs(np.subtract(other, wanted, dtype=np.result_type(other, wanted, float)))
            # Two large integers can be the same float.
            errors = np.maximum(errors, differs) if wanted.dtype.kind in "iu" else errors
            errors = np.where(~are_finite | self._is_mask, 0, errors)
            norm = float(np.sqrt(np.square(errors).sum()))
        return _Distance(float(errors.max(initial=0)), norm, int((differs & ~are_finite).sum()))


def _as_array(value: Any) -> NDArray[Any]:
    """The values, in a type that NumPy can compute with."""
    if is_tensor(value):
        is_narrow = value.is_floating_point() and value.itemsize < 4
        value = (value.float() if is_narrow else value).numpy(force=True)
    array = np.asarray(value)
    is_native = array.dtype.kind in "iuc" or array.dtype in (np.float32, np.float64)
    return array if is_native else array.astype(np.float32)
