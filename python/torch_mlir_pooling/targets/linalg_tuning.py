"""The limits and preferences of the linalg planner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class LinalgTuning:
    # Whether the backend runs vectors along the innermost dimension, as on a CPU.
    vectorises_rows: bool


CPU = LinalgTuning(vectorises_rows=True)
GPU = LinalgTuning(vectorises_rows=False)
