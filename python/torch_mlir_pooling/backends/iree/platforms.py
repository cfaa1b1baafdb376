"""What compiled code needs of the machine that runs it, and whether this machine has that."""

import functools
import platform
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError


def _named(alike: str, **renamed: str) -> dict[str, str]:
    return {name: name for name in alike.split()} | renamed


# For each architecture, the features whose instructions LLVM picks by itself, with the names that
# Linux gives them. Features that only an intrinsic reaches, such as AES, are in no compiled model.
FEATURES = {
    "x86_64": _named(
        "ssse3 sse4a popcnt movbe adx bmi2 tbm avx avx2 f16c fma fma4 xop gfni vpclmulqdq "
        "avx512f avx512bw avx512cd avx512dq avx512vl avx512ifma avx512vbmi",
        sse3="pni",
        sahf="lahf_lm",
        lzcnt="abm",
        bmi="bmi1",
        pclmul="pclmulqdq",
        avxvnni="avx_vnni",
        avx512vnni="avx512_vnni",
        avx512vbmi2="avx512_vbmi2",
        avx512bitalg="avx512_bitalg",
        avx512vpopcntdq="avx512_vpopcntdq",
        avx512bf16="avx512_bf16",
        avx512fp16="avx512_fp16",
    )
    | {"sse4.1": "sse4_1", "sse4.2": "sse4_2"},
    "aarch64": _named(
        "bf16 i8mm sha3 flagm mops cssc hbc lut faminmax sve sve2 sve2p1 sme sme2",
        lse="atomics",
        rdm="asimdrdm",
        dotprod="asimddp",
        fullfp16="asimdhp",
        fp16fml="asimdfhm",
        complxnum="fcma",
        fptoint="frint",
    ),
}
# LLVM also picks these, but Linux does not list them, so code that held them could not be checked.
UNLISTED_FEATURES = frozenset(
    [
        "avx10.1",
        "avx10.2",
        "avxifma",
        "avxneconvert",
        "avxvnniint8",
        "avxvnniint16",
        "avx512bmm",
        "ccmp",
        "cf",
        "egpr",
        "jmpabs",
        "ndd",
        "nf",
        "ppx",
        "push2pop2",
        "zu",
    ]
)
_ALIASES = {"amd64": "x86_64", "x86-64": "x86_64", "arm64": "aarch64"}


def architecture_named(name: str) -> str:
    return _ALIASES.get(name.lower(), name.lower())


def host_architecture() -> str:
    return architecture_named(platform.machine())


@functools.cache
def host_features() -> frozenset[str]:
    """Those of `FEATURES` that this machine has, by LLVM's names."""
    description = Path("/proc/cpuinfo")
    listed = set(description.read_text().split() if description.exists() else ())
    known = FEATURES.get(host_architecture(), {})
    return frozenset(name for name, in_linux in known.items() if in_linux in listed)


@dataclass(frozen=True)
class Platform:
    """`architecture` is a CPU's, or for the device "cuda" a GPU's, such as sm_80."""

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
