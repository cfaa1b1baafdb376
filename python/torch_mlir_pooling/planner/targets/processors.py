"""How wide a processor's vectors are."""

import functools
import os
from collections.abc import Container
from pathlib import Path

from ...errors import InputError

VECTOR_BITS_VARIABLE = "TORCH_MLIR_POOLING_VECTOR_BITS"


def vector_bits_of(features: Container[str]) -> int:
    """The width for a processor with these features, named as LLVM and Linux both name them."""
    if all(name in features for name in ("avx512f", "avx512bw", "avx512dq", "avx512vl")):
        return 512
    return 256 if "avx2" in features else 128


@functools.cache
def _host_features() -> frozenset[str]:
    description = Path("/proc/cpuinfo")
    return frozenset(description.read_text().split() if description.exists() else ())


def host_vector_bits() -> int:
    """The width for this machine, unless the environment asks for another."""
    chosen = os.environ.get(VECTOR_BITS_VARIABLE)
    if not chosen:
        return vector_bits_of(_host_features())
    if chosen not in ("128", "256", "512"):
        raise InputError(f"{VECTOR_BITS_VARIABLE} is {chosen!r}, but must be 128, 256 or 512")
    return int(chosen)
