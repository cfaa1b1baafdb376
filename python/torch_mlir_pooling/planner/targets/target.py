"""What the pass emits for."""

from dataclasses import dataclass, field

from ...errors import InputError
from . import linalg_tuning
from .attention_tuning import AttentionTuning
from .convolution_tuning import ConvolutionTuning
from .gpu_tuning import GpuTuning
from .kernel_tuning import KernelTuning
from .linalg_tuning import LinalgTuning
from .processors import Processor, any_processor

TARGET_NAMES = ("cpu", "gpu", "iree-cpu", "iree-gpu")


@dataclass(frozen=True)
class Target:
    """`kernels` and `processor` describe a CPU that runs our kernels, or else are None."""

    name: str
    linalg: LinalgTuning
    kernels: KernelTuning | None = None
    processor: Processor | None = None
    is_iree: bool = False
    convolution: ConvolutionTuning = field(default_factory=ConvolutionTuning)
    attention: AttentionTuning = field(default_factory=AttentionTuning)
    # For a GPU that runs our kernels.
    grid: GpuTuning | None = None

    @property
    def has_cpu_kernels(self) -> bool:
        return self.kernels is not None

    @property
    def has_kernels(self) -> bool:
        """Whether pools, convolutions and the pointwise ops between them can be our own code."""
        return self.has_cpu_kernels or self.grid is not None


IREE_GPU = Target("iree-gpu", linalg_tuning.IREE_GPU, is_iree=True, grid=GpuTuning())


def iree_cpu(processor: Processor) -> Target:
    """Stock IREE on this processor."""
    kernels = KernelTuning(processor.vector_bits, flushes_subnormals=True)
    return Target("iree-cpu", linalg_tuning.IREE_CPU, kernels, processor, is_iree=True)


def as_target(target: str | Target) -> Target:
    match target:
        case Target():
            return target
        case "cpu":
            return Target("cpu", linalg_tuning.CPU)
        case "gpu":
            return Target("gpu", linalg_tuning.GPU)
        case "iree-cpu":
            return iree_cpu(any_processor())
        case "iree-gpu":
            return IREE_GPU
    raise InputError(f"target is {target!r}, but must be one of {', '.join(TARGET_NAMES)}")
