"""What the pass emits for."""

from dataclasses import dataclass

from ...errors import InputError
from . import linalg_tuning
from .kernel_tuning import KernelTuning
from .linalg_tuning import LinalgTuning
from .processors import host_vector_bits

TARGET_NAMES = ("cpu", "gpu", "iree-cpu")


@dataclass(frozen=True)
class Target:
    """`kernels` is None for a backend that takes linalg alone."""

    name: str
    linalg: LinalgTuning
    kernels: KernelTuning | None = None


def iree_cpu(vector_bits: int | None = None) -> Target:
    """Stock IREE on a processor with vectors this wide, or else on this machine."""
    return Target("iree-cpu", linalg_tuning.CPU, KernelTuning(vector_bits or host_vector_bits()))


def as_target(target: str | Target) -> Target:
    match target:
        case Target():
            return target
        case "cpu":
            return Target("cpu", linalg_tuning.CPU)
        case "gpu":
            return Target("gpu", linalg_tuning.GPU)
        case "iree-cpu":
            return iree_cpu()
    raise InputError(f"target is {target!r}, but must be one of {', '.join(TARGET_NAMES)}")
