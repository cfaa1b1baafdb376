"""The stages that take an imported module through the pass, torch-mlir and a backend."""

import contextlib
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal

from numpy.typing import NDArray
from torch_mlir import ir

from ..conv3d_pass.decomposition import decompose_conv3d
from ..errors import InputError
from ..interface.operands import Executable
from ..pooling_pass.lowering import lower_pooling
from ..report import Report
from ..toolchain.pipeline import BACKEND_TO_LINALG, run_passes
from .options import Options

DUMP_VARIABLE = "TORCH_MLIR_POOLING_DUMP"
Form = Literal["torch", "linalg"]

_dump_numbers = itertools.count(1)


def lower(module: ir.Module, to_backend: str, options: Options, form: Form = "linalg") -> Report:
    """Lower a module in place, to torch-mlir's backend contract or on to linalg on tensors."""
    _dump(module, "import")
    with _stage("lower pooling", module, options):
        report = lower_pooling(
            module, strategy=options.strategy, strict=True, target=options.pooling_target
        )
    with _stage("decompose conv3d", module, options):
        decompose_conv3d(module)
    with _stage("lower other ops", module, options):
        passes = to_backend if form == "torch" else f"{to_backend},{BACKEND_TO_LINALG}"
        run_passes(module, passes, "torch-mlir's lowering of the other ops")
    return report


def build(
    module: ir.Module, to_backend: str, options: Options, state: Sequence[NDArray[Any]] = ()
) -> tuple[Executable, Report]:
    """Lower and compile a module. `state` has the first values of its last operands."""
    report = lower(module, to_backend, options)
    with options.stage("compile", module):
        if options.backend == "iree":
            from ..backends.iree.compiler import compile_module

            return compile_module(module, options.machine, state), report
        from ..backends import refbackend

        return refbackend.compile_module(module), report


@contextlib.contextmanager
def _stage(name: str, module: ir.Module, options: Options) -> Iterator[None]:
    with options.stage(name, module):
        yield
    _dump(module, name)


def _dump(module: ir.Module, stage: str) -> None:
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
