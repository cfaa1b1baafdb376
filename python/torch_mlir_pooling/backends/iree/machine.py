"""The machine to compile for, as the user names it and as IREE understands that."""

import functools
import re
import subprocess
from dataclasses import dataclass

from ...errors import CompilationError, InputError
from ...extras import require
from ...planner.targets import processors
from ...planner.targets.target import IREE_GPU, Target, iree_cpu
from .platforms import Platform

DEVICES = ("cpu", "cuda")
# A GPU's driver translates code for an earlier architecture, so this serves from the A100 on.
DEFAULT_CUDA_ARCH = "sm_80"
_BASELINE_CPUS = {"x86_64": "x86-64", "aarch64": "generic"}
_HOST = "host"
_ON_CPU = ("--iree-hal-target-device=local", "--iree-hal-local-target-device-backends=llvm-cpu")


@dataclass(frozen=True)
class Machine:
    """This machine, unless `triple`, `cpu` or `cuda_arch` names another.

    A triple without a CPU stands for every CPU of its architecture.
    """

    device: str = "cpu"
    triple: str | None = None
    cpu: str | None = None
    cuda_arch: str | None = None

    def __post_init__(self) -> None:
        if self.device not in DEVICES:
            raise InputError(f"device is {self.device!r}, but must be one of {', '.join(DEVICES)}")
        for name, device in (("triple", "cpu"), ("cpu", "cpu"), ("cuda_arch", "cuda")):
            if (value := getattr(self, name)) is None:
                continue
            if not (isinstance(value, str) and re.fullmatch(r"\s*\w[\w.-]*\s*", value, re.ASCII)):
                raise InputError(f"{name} is {value!r}, which is not a name")
            if device != self.device:
                raise InputError(f'{name} is {value!r}, but that needs device "{device}"')
            object.__setattr__(self, name, value.strip().lower())
        if self.is_elsewhere:
            self._resolved()

    @property
    def is_elsewhere(self) -> bool:
        """Whether a machine was named, so that this one need not be able to run the result."""
        return any((self.triple, self.cpu, self.cuda_arch))

    @property
    def platform(self) -> Platform:
        return self._resolved()[0]

    @property
    def flags(self) -> tuple[str, ...]:
        """The flags that make `iree-compile` build for this machine."""
        return self._resolved()[1]

    def target(self) -> Target:
        """What the pooling pass should emit for."""
        if self.device == "cuda":
            return IREE_GPU
        if not self.is_elsewhere:
            return iree_cpu(processors.host_processor())
        features = frozenset(self.platform.features)
        bits = processors.vector_bits_of(features)
        return iree_cpu(processors.Processor(self.platform.architecture, features, bits))

    def _resolved(self) -> tuple[Platform, tuple[str, ...]]:
        if self.device == "cuda":
            return _resolve_gpu(self.cuda_arch or DEFAULT_CUDA_ARCH)
        architecture = _architecture_of(self.triple)
        return _resolve_cpu(
            architecture, self.cpu or (_BASELINE_CPUS[architecture] if self.triple else _HOST)
        )


def _architecture_of(triple: str | None) -> str:
    """Only this part of a triple matters: IREE's runtime loads the code itself, on any system."""
    if triple is None:
        return processors.host_architecture()
    architecture = processors.architecture_named(re.split(r"-(?!64)", triple)[0])
    if architecture not in _BASELINE_CPUS:
        raise InputError(
            f"triple is {triple!r}, but must start with {' or '.join(_BASELINE_CPUS)}, "
            "as aarch64-linux-gnu does"
        )
    return architecture


@functools.cache
def _resolve_cpu(architecture: str, cpu: str) -> tuple[Platform, tuple[str, ...]]:
    is_host = cpu in (_HOST, "native")
    if is_host and architecture != processors.host_architecture():
        raise InputError(f"cpu is {cpu!r}, but this machine's CPU is not {architecture}")
    flags = (*_ON_CPU, f"--iree-llvmcpu-target-triple={architecture}-linux-gnu")
    answer = _ask_iree(*flags, f"--iree-llvmcpu-target-cpu={_HOST if is_host else cpu}")
    if known := re.search(r"List of accepted CPUs: (.*)", answer):
        raise InputError(
            f"cpu is {cpu!r}, but IREE knows no such {architecture} CPU. It knows {known[1]}"
        )
    if not (found := re.search(r'cpu = "(.*?)", cpu_features = "(.*?)"', answer)):
        raise CompilationError(f"IREE cannot compile for {architecture} ({cpu}): {answer[:600]}")
    name, switches = found[1], list(filter(None, found[2].split(",")))
    # A later switch overrides an earlier one.
    enabled = {feature for feature, sign in {s[1:]: s[0] for s in switches}.items() if sign == "+"}
    checked = enabled & processors.FEATURES.get(architecture, {}).keys()
    unconfirmed = enabled & processors.UNLISTED_FEATURES
    if is_host:
        unconfirmed |= checked - processors.host_features()
    switches += [f"-{feature}" for feature in sorted(unconfirmed)]
    return Platform("cpu", architecture, name, tuple(sorted(checked - unconfirmed))), (
        *flags,
        f"--iree-llvmcpu-target-cpu={name}",
        f"--iree-llvmcpu-target-cpu-features={','.join(switches)}",
    )


@functools.cache
def _resolve_gpu(cuda_arch: str) -> tuple[Platform, tuple[str, ...]]:
    flags = ("--iree-hal-target-device=cuda", f"--iree-cuda-target={cuda_arch}")
    found = re.search(r'arch = "(.*?)"', _ask_iree(*flags))
    if found is None:
        raise InputError(
            f"cuda_arch is {cuda_arch!r}, but IREE has no description of that GPU. Name an earlier "
            f"one, such as {DEFAULT_CUDA_ARCH}: the GPU's driver translates the code"
        )
    return Platform("cuda", found[1]), flags


def _ask_iree(*flags: str) -> str:
    """The target that IREE attaches to an empty module under these flags, and any complaint."""
    require("iree.compiler", 'the "iree" backend')
    from iree.compiler.tools.binaries import find_tool

    command = [find_tool("iree-compile"), "-", "--compile-to=preprocessing", *flags]
    done = subprocess.run(command, input="module {}", capture_output=True, text=True)
    return done.stdout + done.stderr
