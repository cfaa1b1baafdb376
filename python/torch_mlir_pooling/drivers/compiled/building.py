"""Taking an imported model through the passes and a backend, and verifying what comes out."""

import ctypes
import gc
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from ...backends.calling.caller import Caller
from ...backends.calling.operands import Executable, to_operand
from ...backends.calling.signature import Signature
from ...backends.seeds import take_seed_as_state
from ...errors import CompilationError, InputError, PoolingError
from ...passes import pipeline
from ...passes.job import Job
from ...planner.targets.target import as_target
from ...report import Report
from ..verification.oracle import Oracle
from ..verification.trials import Verdict, verify
from .options import Options

_FIRST_SEED = np.zeros((), np.int64)
_BYTES_WORTH_COLLECTING = 64 << 20


@dataclass
class Imported:
    """A model as Torch-dialect IR. `buffers` has the present values of those that it writes."""

    module: ir.Module
    signature: Signature
    make_oracle: Callable[[], Oracle]
    buffers: Sequence[Any] = ()


@dataclass(frozen=True)
class Built:
    """Compiled code. It holds `first_state`; `lowered` is the IR to compile for another."""

    signature: Signature
    report: Report
    executable: Executable
    options: Options
    first_state: Sequence[NDArray[Any]]
    lowered: ir.Module | None

    def caller(self, buffers: Sequence[Any] = ()) -> Caller:
        state = _state_of(self.signature, buffers)
        return Caller(self.signature, self.executable, state, self.options.device)

    def save(self, buffers: Sequence[Any], path: str | os.PathLike[str]) -> None:
        if self.options.backend != "iree":
            refuse_saving(self.options)
        from ...backends.iree import saved_file

        model = self.caller(buffers)
        state = list(map(to_operand, model.state))
        # Stock IREE starts from the state in the module itself.
        if self.lowered is not None and not all(map(np.array_equal, state, self.first_state)):
            model.executable = to_executable(_copy_of(self.lowered), self.options, state)
        saved_file.save(model, path)


def build(imported: Imported, options: Options) -> Built:
    """Compile the model, whose module is consumed. A wrong result is a `CompilationError`."""
    needs_stand_in = options.verify and not options.runs_here()
    spare = replace(imported, module=_copy_of(imported.module)) if needs_stand_in else None
    built = _build(imported, options)
    # The module's context holds the weights, in cycles. Verification needs the room.
    del imported.module
    if len(getattr(built.executable, "code", ())) > _BYTES_WORTH_COLLECTING:
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)
    if spare:
        built.report.verification = _verify_stand_in(spare, options)
    else:
        built.report.verification = _verify(imported, built, options)
    return built


def emit(imported: Imported, options: Options, form: pipeline.Form) -> Report:
    """Lower the model's module in place, and stop short of the backend."""
    spare = replace(imported, module=_copy_of(imported.module))
    report = lower(imported.module, options, form)
    report.verification = _verify_stand_in(spare, options)
    return report


def lower(module: ir.Module, options: Options, form: pipeline.Form = "linalg") -> Report:
    job = Job(module, as_target(options.pooling_target), options.strategy)
    return pipeline.lower(job, form, options.stage)


def to_executable(
    module: ir.Module, options: Options, state: Sequence[NDArray[Any]] = ()
) -> Executable:
    """Compile a lowered module. `state` has the first values of its last operands."""
    if options.backend == "refbackend":
        from ...backends import refbackend

        return refbackend.compile_module(module)
    from ...backends.iree.compiler import compile_module

    program = compile_module(module, options.machine, state)
    program.threads = options.threads
    return program


def refuse_saving(options: Options) -> NoReturn:
    raise InputError(
        f'a model compiled with backend="{options.backend}" cannot be saved, since its code '
        'lives only in this process: compile it with backend="iree"'
    )


def refuse_pickling() -> NoReturn:
    raise InputError(
        "a compiled model cannot be pickled, since it holds machine code that is loaded in this "
        'process. Compile it with backend="iree", call its save(path) and read that file with '
        "torch_mlir_pooling.load, or pickle the original model and compile it where it is needed"
    )


def _build(imported: Imported, options: Options) -> Built:
    module, lowered = imported.module, None
    report = lower(module, options)
    with options.stage("compile", module):
        signature = take_seed_as_state(module, imported.signature)
        state = [to_operand(value).copy() for value in _state_of(signature, imported.buffers)]
        if options.backend == "iree":
            from ...backends.iree.guard_checks import assert_guards

            assert_guards(module, signature)
            lowered = _copy_of(module) if imported.buffers else None
        executable = to_executable(module, options, state)
    return Built(signature, report, executable, options, state, lowered)


def _verify(imported: Imported, built: Built, options: Options) -> str:
    if not options.verify:
        return str(Verdict(obstacle="verification is turned off"))
    with options.stage("verify", None):
        verdict = verify(built.caller(imported.buffers), imported.make_oracle)
        if verdict.mismatch:
            raise CompilationError(f"the compiled model is wrong: {verdict.mismatch}")
    return str(verdict)


def _verify_stand_in(imported: Imported, options: Options) -> str:
    """Verify code that cannot run here, through the nearest build that can."""
    if not options.verify:
        return str(Verdict(obstacle="verification is turned off"))
    with options.stage("verify", None):
        try:
            stand_in = _build(imported, options.for_this_machine())
        except PoolingError as error:
            cause = str(error).partition("\n")[0]
            return str(Verdict(obstacle=f"there is no build that this machine can run: {cause}"))
        text = _verify(imported, stand_in, stand_in.options)
    return text if text.startswith("not") else f"{text}, through a build for this machine's CPU"


def _state_of(signature: Signature, buffers: Sequence[Any]) -> list[Any]:
    return [*buffers, _FIRST_SEED] if signature.is_random else list(buffers)


def _copy_of(module: ir.Module) -> ir.Module:
    """The copy shares the weights."""
    twin = ir.Module.create(module.operation.location)
    for name in module.operation.attributes:
        twin.operation.attributes[name] = module.operation.attributes[name]
    for op in module.body.operations:
        op.operation.clone(ir.InsertionPoint(twin.body))
    return twin
