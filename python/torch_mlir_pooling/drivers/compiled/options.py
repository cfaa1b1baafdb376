"""How a model is to be compiled."""

import functools
from dataclasses import dataclass

from ...backends.iree.machine import Machine
from ...errors import InputError
from ...passes.pipeline import StageHook, unwatched
from ...planner.targets.target import Target

BACKENDS = ("native", "iree", "refbackend")


@dataclass(frozen=True)
class Options:
    """The keywords of `compile`, a hook for the stages, and a `target` for the backend's own."""

    backend: str
    device: str = "cpu"
    strategy: str | None = None
    stage: StageHook = unwatched
    triple: str | None = None
    cpu: str | None = None
    cuda_arch: str | None = None
    target: str | Target | None = None
    verify: bool = True

    def __post_init__(self) -> None:
        if self.backend not in BACKENDS:
            raise InputError(
                f"backend is {self.backend!r}, but must be one of {', '.join(BACKENDS)}"
            )
        if self.backend != "iree":
            for name in ("triple", "cpu", "cuda_arch"):
                if (value := getattr(self, name)) is not None:
                    raise InputError(
                        f'{name} is {value!r}, but only backend="iree" compiles for another machine'
                    )
        if self.machine.device != "cpu" and self.backend != "iree":
            raise InputError(f'device is "{self.device}", but only backend="iree" has a GPU target')

    @functools.cached_property
    def machine(self) -> Machine:
        return Machine(self.device, self.triple, self.cpu, self.cuda_arch)

    @property
    def pooling_target(self) -> str | Target:
        return self.target or (self.machine.target() if self.backend == "iree" else "cpu")
