"""The stock `torch-mlir-opt`. A textual pipeline cannot name a Python pass, so it runs in parts."""

import functools
import re
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch_mlir._mlir_libs

from ..errors import CompilationError

EXECUTABLE = str(Path(torch_mlir._mlir_libs.__file__).with_name("torch-mlir-opt"))


class Vocabulary(NamedTuple):
    passes: frozenset[str]
    options_with_values: frozenset[str]


@functools.cache
def vocabulary() -> Vocabulary:
    text = subprocess.run([EXECUTABLE, "--help-hidden"], capture_output=True, text=True).stdout
    return Vocabulary(
        frozenset(re.findall(r"(?m)^ {6}--([\w-]+)", text)),
        frozenset(re.findall(r"(?m)^ {2}--?([\w-]+)[= ]<", text)),
    )


def run(arguments: Sequence[str], data: bytes) -> tuple[bytes | None, str]:
    """The output, or None after a failure, and the diagnostics."""
    done = subprocess.run([EXECUTABLE, *arguments], input=data, capture_output=True)
    if done.returncode < 0:
        raise CompilationError(
            f"torch-mlir-opt died of {signal.Signals(-done.returncode).name} "
            f"in a stock pass, given: {' '.join(arguments)}"
        )
    return None if done.returncode else done.stdout, done.stderr.decode(errors="replace")
