"""Taking an imported module through the passes and a backend."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray
from torch_mlir import ir

from ...backends.calling.operands import Executable
from ...passes import pipeline
from ...passes.job import Job
from ...planner.targets.target import as_target
from ...report import Report
from .options import Options


def lower(module: ir.Module, options: Options, form: pipeline.Form = "linalg") -> Report:
    job = Job(module, as_target(options.pooling_target), options.strategy)
    return pipeline.lower(job, form, options.stage)


def build(
    module: ir.Module, options: Options, state: Sequence[NDArray[Any]] = ()
) -> tuple[Executable, Report]:
    """Lower and compile a module. `state` has the first values of its last operands."""
    report = lower(module, options)
    with options.stage("compile", module):
        if options.backend == "iree":
            from ...backends.iree.compiler import compile_module

            return compile_module(module, options.machine, state), report
        from ...backends import refbackend

        return refbackend.compile_module(module), report
