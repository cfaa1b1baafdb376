"""What a CPU offers a kernel, and what this machine's does."""

import functools
import os
import platform
from collections.abc import Container
from dataclasses import dataclass
from pathlib import Path

from ...errors import InputError

VECTOR_BITS_VARIABLE = "TORCH_MLIR_POOLING_VECTOR_BITS"


@dataclass(frozen=True)
class Processor:
    """`features` has LLVM's names. With no architecture and no features, it stands for any CPU.

    Code may use an instruction only if its feature is listed. The width only makes it faster.
    """

    architecture: str
    features: frozenset[str]
    vector_bits: int

    @property
    def registers(self) -> int:
        """How many vectors it holds at once."""
        is_arm = (self.architecture or host_architecture()) == "aarch64"
        return 32 if is_arm or self.vector_bits == 512 else 16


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
    _named(
        "avx10.1 avx10.2 avxifma avxneconvert avxvnniint8 avxvnniint16 avx512bmm ccmp cf egpr "
        "jmpabs ndd nf ppx push2pop2 zu"
    )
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


def vector_bits_of(features: Container[str]) -> int:
    if all(name in features for name in ("avx512f", "avx512bw", "avx512dq", "avx512vl")):
        return 512
    return 256 if "avx2" in features else 128


def host_vector_bits() -> int:
    """The width for this machine, unless the environment asks for another."""
    chosen = os.environ.get(VECTOR_BITS_VARIABLE)
    if not chosen:
        return vector_bits_of(host_features())
    if chosen not in ("128", "256", "512"):
        raise InputError(f"{VECTOR_BITS_VARIABLE} is {chosen!r}, but must be 128, 256 or 512")
    return int(chosen)


def host_processor() -> Processor:
    return Processor(host_architecture(), host_features(), host_vector_bits())


def any_processor() -> Processor:
    """For code that is fastest on this machine, and right on every other."""
    return Processor("", frozenset(), host_vector_bits())
