"""Writing the IR after each stage, for a user who wants to read it."""

import itertools
import os
from pathlib import Path

from torch_mlir import ir

from ..errors import InputError

DUMP_VARIABLE = "TORCH_MLIR_POOLING_DUMP"

_dump_numbers = itertools.count(1)


def dump(module: ir.Module, stage: str) -> None:
    """Write the IR that a stage left, if the environment names a folder for that."""
    if not (folder := os.environ.get(DUMP_VARIABLE)):
        return
    path = Path(folder, f"{next(_dump_numbers):03}-{stage.replace(' ', '-')}.mlir")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(module.operation.get_asm(large_resource_limit=1024), encoding="utf-8")
    except OSError as error:
        raise InputError(
            f"{DUMP_VARIABLE} is {folder!r}, but '{path}' cannot be written: {error.strerror}"
        ) from None
