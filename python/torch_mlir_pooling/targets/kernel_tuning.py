"""The limits and preferences of the kernel planner."""

from dataclasses import dataclass


@dataclass(frozen=True)
class KernelTuning:
    vector_bits: int
