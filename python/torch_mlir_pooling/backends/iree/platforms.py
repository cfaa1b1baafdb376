"""What compiled code needs of the machine that runs it, and whether this machine has that."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...errors import InputError
from ...planner.targets.processors import host_architecture, host_features


@dataclass(frozen=True)
class Platform:
    """`architecture` is a CPU's or a GPU's. With Vulkan, `features` has its types of number."""

    device: str
    architecture: str
    cpu: str = ""
    features: Sequence[str] = ()

    def __str__(self) -> str:
        return f"{self.architecture} ({self.cpu or self.device})"

    def check_host(self) -> None:
        """Refuse to run here, if that would end in an illegal instruction."""
        if self.device != "cpu":
            return
        if self.architecture != host_architecture():
            raise InputError(
                f"the model was compiled for {self}, but this machine is {host_architecture()}"
            )
        if missing := [name for name in self.features if name not in host_features()]:
            raise InputError(
                f"the model was compiled for {self}, but this machine's CPU lacks "
                f"{', '.join(missing)}. Compile it for this CPU, or for an older one"
            )
