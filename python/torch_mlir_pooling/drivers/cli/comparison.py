"""Running a subject on a backend, and comparing it with its oracle."""

from dataclasses import asdict
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compiled.entry import compile_with
from ..compiled.options import Options
from .models import Subject

# A whole network reorders many sums, so errors are relative to each tensor's largest magnitude.
_TOLERANCE = {"bfloat16": 5e-2, "float16": 1e-2, "float32": 1e-3, "float64": 1e-8}
_QUANTIZATION_STEPS = 2


def run_and_compare(subject: Subject, options: Options) -> dict[str, Any]:
    """The ops lowered and, for each output, its error. Raises what compiling or running raises."""
    compiled = compile_with(options, subject.model)
    with options.stage(subject.oracle_name, None):
        wanted = subject.oracle()
    with options.stage("run", None):
        found = compiled(*subject.inputs)
    found = found if isinstance(found, tuple) else (found,)
    steps = subject.steps or [0.0] * len(wanted)
    outputs = [
        {"name": label, **_compare(ours, theirs, step)}
        for label, ours, theirs, step in zip(subject.labels, found, wanted, steps, strict=True)
        if theirs is not None
    ]
    return {
        "status": "ok" if all(output["matches"] for output in outputs) else "mismatch",
        "oracle": subject.oracle_name,
        "ops": [asdict(entry) for entry in compiled.report],
        "outputs": outputs,
    }


def _as_doubles(value: Any) -> NDArray[np.float64]:
    return np.asarray(value.double() if hasattr(value, "double") else value, np.float64)


def _compare(found: Any, wanted: Any, step: float) -> dict[str, Any]:
    """`error` is None where the shapes, or the places of NaN and infinity, differ."""
    tolerance = _TOLERANCE.get(str(getattr(wanted, "dtype", "")).removeprefix("torch."), 0.0)
    ours, theirs = _as_doubles(found), _as_doubles(wanted)
    finite = np.isfinite(theirs)
    allowed = _QUANTIZATION_STEPS * step * (1 + 1e-5) or tolerance * np.abs(theirs[finite]).max(
        initial=0
    )
    error = None
    if ours.shape == theirs.shape and np.array_equal(
        ours[~finite], theirs[~finite], equal_nan=True
    ):
        largest = float(np.abs(ours[finite] - theirs[finite]).max(initial=0))
        error = largest if np.isfinite(largest) else None
    return {
        "error": error,
        "allowed": float(allowed),
        "matches": error is not None and bool(error <= allowed),
    }
