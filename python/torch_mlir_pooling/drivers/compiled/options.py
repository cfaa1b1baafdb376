"""How a model is to be compiled."""

import functools
from dataclasses import dataclass, field

from ...backends.iree.devices import DEVICES
from ...backends.iree.machine import Machine
from ...backends.iree.workers import check_threads
from ...errors import InputError
from ...passes.pipeline import StageHook, unwatched
from ...planner.gpu.choice import GPU_KERNELS
from ...planner.targets.target import Target
from ..progress import Progress

BACKENDS = ("native", "iree", "refbackend")
MACHINE_KEYWORDS = tuple(word for device in DEVICES.values() for word in device.keywords)


@dataclass(frozen=True)
class Options:
    """The keywords of `compile`, a hook for the stages, and a `target` for the backend's own."""

    backend: str
    device: str = "cpu"
    strategy: str | None = None
    stage: StageHook = field(default_factory=Progress)
    triple: str | None = None
    cpu: str | None = None
    cuda_arch: str | None = None
    vulkan_target: str | None = None
    threads: int | None = None
    target: str | Target | None = None
    verify: bool = True

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise InputError(
                f"backend is {self.backend!r}, but must be one of {', '.join(BACKENDS)}"
            )
        check_threads(self.threads)
        if self.backend != "iree":
            for name in MACHINE_KEYWORDS:
                if (value := getattr(self, name)) is not None:
                    raise InputError(
                        f'{name} is {value!r}, but only backend="iree" compiles for another machine'
                    )
        if self.backend == "native" and self.threads is not None:
            raise InputError(
                f'threads is {self.threads}, but backend="native" runs on PyTorch\'s threads: '
                "call torch.set_num_threads"
            )
        if self.machine.device != "cpu" and self.backend != "iree":
            raise InputError(f'device is "{self.device}", but only backend="iree" has a GPU target')

    @functools.cached_property
    def machine(self) -> Machine:
        return Machine(self.device, **{name: getattr(self, name) for name in MACHINE_KEYWORDS})

    @property
    def pooling_target(self) -> str | Target:
        return self.target or (self.machine.target() if self.backend == "iree" else "cpu")

    def runs_here(self) -> bool:
        if self.backend != "iree":
            return True
        from ...backends.iree.runtime import open_device

        try:
            self.machine.platform.check_host()
            open_device(self.device, self.threads)
        except InputError:
            return False
        # Code for a GPU that is named may need what this machine's lacks.
        return self.device == "cpu" or not self.machine.is_elsewhere

    def for_this_machine(self) -> "Options":
        """Options for this machine's CPU, whose kernels take the same groups as a GPU's do."""
        target = None if self.target == "iree-gpu" else self.target
        strategy = None if self.strategy in GPU_KERNELS else self.strategy
        return Options("iree", "cpu", strategy, unwatched, threads=self.threads, target=target)
