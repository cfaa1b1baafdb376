"""The machine to compile for, as the user names it and as IREE understands that."""

import functools
import re
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import CompilationError, InputError
from ...extras import require
from ...planner.dispatch import GridKernel
from ...planner.targets import processors
from ...planner.targets.gpu_tuning import GpuTuning
from ...planner.targets.target import Target, iree_cpu
from .devices import DEVICES, device_named
from .platforms import Platform

__all__ = ["DEFAULT_CUDA_ARCH", "DEFAULT_VULKAN_TARGET", "DEVICES", "Machine"]

# A GPU's driver translates code for an earlier architecture, so this serves from the A100 on.
DEFAULT_CUDA_ARCH = "sm_80"
DEFAULT_VULKAN_TARGET = "desktop"
# IREE's own default has only two types, and each of its other targets assumes one GPU's size of
# subgroup. This uses no subgroup op, and keeps within the limits of desktop GPUs and of llvmpipe.
_DESKTOP_GPU = (
    '#hal.device.target<"vulkan", [#hal.executable.target<"vulkan-spirv", "vulkan-spirv-fb", {'
    f'iree_codegen.target_info = #iree_gpu.target<arch = "{DEFAULT_VULKAN_TARGET}", '
    'features = "spirv:v1.6,cap:Shader", wgp = <compute = fp64|fp32|fp16|int64|int32|int16|int8, '
    "storage = b64|b32|b16|b8, subgroup = none, subgroup_size_choices = [64], "
    "max_workgroup_sizes = [1024, 1024, 64], max_thread_count_per_workgroup = 1024, "
    "max_workgroup_memory_bytes = 32768, max_workgroup_counts = [65535, 65535, 65535]>>}>]>"
)
_BASELINE_CPUS = {"x86_64": "x86-64", "aarch64": "generic"}
_HOST = "host"
_DEVICE_OF_KEYWORD = {word: name for name, kind in DEVICES.items() for word in kind.keywords}


@dataclass(frozen=True)
class Machine:
    """This machine, unless a field after `device` names another.

    A triple without a CPU stands for every CPU of its architecture.
    """

    device: str = "cpu"
    triple: str | None = None
    cpu: str | None = None
    cuda_arch: str | None = None
    vulkan_target: str | None = None

    def __post_init__(self) -> None:
        device_named(self.device)
        for name, device in _DEVICE_OF_KEYWORD.items():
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
        return any(getattr(self, name) for name in _DEVICE_OF_KEYWORD)

    @property
    def platform(self) -> Platform:
        return self._resolved()[0]

    @property
    def flags(self) -> tuple[str, ...]:
        """The flags that make `iree-compile` build for this machine."""
        return self._resolved()[1]

    @property
    def missing_types(self) -> set[str]:
        """The MLIR element types that it cannot hold or compute in."""
        optional = DEVICES[self.device].optional_types
        return {name for name, needs in optional.items() if needs - set(self.platform.features)}

    def target(self) -> Target:
        """What the pooling pass should emit for."""
        if target := DEVICES[self.device].target:
            is_cramped = self.device == "vulkan" and not _fits_our_kernels(self.flags)
            return replace(target, grid=None) if is_cramped else target
        if not self.is_elsewhere:
            return iree_cpu(processors.host_processor())
        features = frozenset(self.platform.features)
        bits = processors.vector_bits_of(features)
        return iree_cpu(processors.Processor(self.platform.architecture, features, bits))

    def _resolved(self) -> tuple[Platform, tuple[str, ...]]:
        if self.device == "cuda":
            return _resolve_cuda(self.cuda_arch or DEFAULT_CUDA_ARCH)
        if self.device == "vulkan":
            return _resolve_vulkan(self.vulkan_target or DEFAULT_VULKAN_TARGET)
        architecture = _architecture_of(self.triple)
        default = _BASELINE_CPUS[architecture] if self.triple else _HOST
        return _resolve_cpu(architecture, self.cpu or default)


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
    flags: tuple[str, ...] = (
        *DEVICES["cpu"].flags,
        f"--iree-llvmcpu-target-triple={architecture}-linux-gnu",
    )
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
    cpu_flags = f"--iree-llvmcpu-target-cpu={name}"
    flags += cpu_flags, f"--iree-llvmcpu-target-cpu-features={','.join(switches)}"
    return Platform("cpu", architecture, name, tuple(sorted(checked - unconfirmed))), flags


@functools.cache
def _resolve_cuda(cuda_arch: str) -> tuple[Platform, tuple[str, ...]]:
    flags = (*DEVICES["cuda"].flags, f"--iree-cuda-target={cuda_arch}")
    found = re.search(r'arch = "(.*?)"', _ask_iree(*flags))
    if found is None:
        raise InputError(
            f"cuda_arch is {cuda_arch!r}, but IREE has no description of that GPU. Name an earlier "
            f"one, such as {DEFAULT_CUDA_ARCH}: the GPU's driver translates the code"
        )
    return Platform("cuda", found[1]), flags


@functools.cache
def _resolve_vulkan(name: str) -> tuple[Platform, tuple[str, ...]]:
    flags = (*DEVICES["vulkan"].flags, f"--iree-vulkan-target={name}")
    if name == DEFAULT_VULKAN_TARGET:
        flags = (f"--iree-hal-target-device=gpu={_DESKTOP_GPU}", *DEVICES["vulkan"].flags[1:])
    found = re.search(r'arch = "(.*?)".*<compute = (\S+), storage = (\S+),', _ask_iree(*flags))
    if found is None:
        raise InputError(
            f"vulkan_target is {name!r}, but IREE has no description of that GPU. Leave it out for "
            "any desktop GPU, or name one such as rdna3, ampere, rtx4090, valhall4 or adreno"
        )
    types = f"{found[2]}|{found[3]}".split("|")
    # IREE counts in 32 bits unless it is told otherwise, and would cut a larger index short.
    wide = ("--iree-spirv-index-bits=64",) * ("int64" in types)
    return Platform("vulkan", found[1], features=tuple(types)), (*flags, *wide)


def _fits_our_kernels(flags: Sequence[str]) -> bool:
    """Whether a workgroup may have as many threads and as much memory as they take."""
    needs = {
        "thread_count_per_workgroup": GridKernel.threads,
        "workgroup_memory_bytes": GpuTuning.shared_bytes,
    }
    limits = dict(re.findall(r"max_(\w+) = (\d+)", _ask_iree(*flags)))
    return all(int(limits[name]) >= least for name, least in needs.items())


@functools.cache
def _ask_iree(*flags: str) -> str:
    """The target that IREE attaches to an empty module under these flags, and any complaint."""
    require("iree.compiler", 'the "iree" backend')
    from iree.compiler.tools.binaries import find_tool

    command = [find_tool("iree-compile"), "-", "--compile-to=preprocessing", *flags]
    done = subprocess.run(command, input="module {}", capture_output=True, text=True)
    return done.stdout + done.stderr
