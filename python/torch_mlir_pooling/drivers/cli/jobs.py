"""What the commands do, in the child process."""

import importlib
import warnings
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from torch_mlir import ir

from ...backends.files import replacing
from ...errors import InputError, VerificationWarning
from ...passes.job import Job, Scope
from ...passes.mlir.traversal import find_ops
from ...passes.pipeline import StageHook, lower
from ...planner.targets.target import as_target
from ...report import Report
from ..compiled.building import build
from ..compiled.entry import compile_with, emit_ir, import_whole
from ..compiled.options import MACHINE_KEYWORDS, Options
from ..mlir_files import read_module
from ..verification.oracle import NoAnswerError
from ..verification.samples import shapes_text
from ..verification.trials import Verdict
from .arguments import Request
from .comparison import compare_file, run_and_compare
from .models import given_by, kind_of


def explain(request: Request, stage: StageHook) -> dict[str, Any]:
    kind = kind_of(request.model)
    names_machine = request.device != "cpu" or any(getattr(request, w) for w in MACHINE_KEYWORDS)
    options = _options(request, "iree" if names_machine else "refbackend", stage)
    if options.backend == "native":
        if kind in ("onnx", "mlir"):
            raise InputError(
                f"the native backend takes PyTorch models, but '{request.model}' is not one"
            )
        return _success(compile_with(options, *_load(request, stage)).report)
    # With no backend named, this is the bare pass, which touches only pooling.
    is_whole = bool(request.backend or names_machine)
    module, target = _import(request, stage, is_whole), as_target(options.pooling_target)
    scope = Scope.WHOLE_MODEL if is_whole else Scope.POOLS
    job = Job(module, target, options.strategy, scope, strict=False)
    return _success(lower(job, "emitted", stage))


def check(request: Request, stage: StageHook) -> dict[str, Any]:
    kind = kind_of(request.model)
    if kind == "mlir":
        raise InputError(
            f"'{request.model}' has no oracle to be compared with: a .mlir file is for explain"
        )
    if request.compiled is not None:
        return _check_file(request, request.compiled, stage)
    needs_iree = kind == "onnx" or request.device != "cpu"
    options = _options(request, "iree" if needs_iree else "native", stage)
    if options.backend == "iree":
        from ...backends.iree.runtime import open_device

        open_device(options.device)
    with stage("load", None):
        try:
            subject = _subjects(request).subject_named(request.model, given_by(request))
        except NoAnswerError as error:
            raise InputError(str(Verdict(obstacle=str(error)))) from None
    return run_and_compare(subject, options) | {"backend": options.backend}


def compile(request: Request, product: Path, stage: StageHook) -> dict[str, Any]:
    if kind_of(request.model) == "mlir":
        raise InputError(
            f"'{request.model}' is MLIR, but compile takes a .pt2 or .onnx file: "
            "give MLIR to torch-mlir-pooling-opt, and the result to iree-compile"
        )
    options = _options(request, "iree", stage)
    if request.target and request.emit == "vmfb":
        raise InputError(f"--target is {request.target}, but that needs --emit linalg or torch")
    if request.target == "iree-cpu" and request.device != "cpu":
        raise InputError(f"--target is iree-cpu, but --device is {request.device}")
    is_for_any_gpu = request.target == "iree-gpu" and request.device == "cpu"
    if is_portable := request.target in ("cpu", "gpu") or is_for_any_gpu:
        options = replace(options, target=request.target)
    kind = "gpu" if is_for_any_gpu else request.target
    platform = f"any {kind}" if is_portable else str(options.machine.platform)
    model, examples = _load(request, stage)
    if request.emit == "vmfb":
        # The command's own summary says it.
        with warnings.catch_warnings(action="ignore", category=VerificationWarning):
            compiled = compile_with(options, model, examples)
        report = compiled.report
        with stage("save", None):
            compiled.save(product)
    else:
        module, report = emit_ir(options, model, request.emit, examples)
        with stage("save", None):
            _write_mlir(module, product)
    return _success(report) | {"platform": platform, "verification": report.verification}


def profile(request: Request, stage: StageHook) -> dict[str, Any]:
    from ...backends.iree import profiling

    if kind_of(request.model) == "mlir":
        raise InputError(f"'{request.model}' is MLIR, but profile takes a .pt2 or .onnx file")
    if request.device != "cpu":
        raise InputError(f"--device is {request.device}, but only a CPU's dispatches can be timed")
    options = replace(_options(request, "iree", stage), verify=False)
    imported = import_whole(options, *_load(request, stage))
    built = build(imported, options)
    with stage("profile", None):
        try:
            oracle = imported.make_oracle()
        except NoAnswerError as error:
            raise InputError(f"there are no inputs to time '{request.model}' on: {error}") from None
        shapes = next(oracle.first_shapes())
        inputs, model = next(oracle.inputs(shapes)), built.caller(imported.buffers)
        found = profiling.profile(lambda: model.run(inputs, as_tensors=False), built.report)
    return {"status": "ok", "input_shapes": shapes_text(shapes), **asdict(found)}


def _check_file(request: Request, path: str, stage: StageHook) -> dict[str, Any]:
    from ...backends.iree.saved_file import load

    if request.backend not in (None, "iree") or request.strategy:
        raise InputError("--compiled is given, but --backend and --strategy are for compiling")
    with stage("load", None):
        model = load(path, device=None if request.device == "cpu" else request.device)
    with stage("run", None):
        oracle_for, given = _subjects(request).oracle_for, given_by(request)
        result = compare_file(model, lambda: oracle_for(request.model, given, model))
    return result | {"compiled": path}


def _options(request: Request, default_backend: str, stage: StageHook) -> Options:
    named = {
        word: getattr(request, word) for word in ("device", "strategy", "verify", *MACHINE_KEYWORDS)
    }
    return Options(request.backend or default_backend, stage=stage, **named)


def _success(report: Report) -> dict[str, Any]:
    lists = {"ops": report.entries, "convolutions": report.convolutions, "others": report.others}
    return {"status": "ok", **{key: list(map(asdict, lists[key])) for key in lists}}


def _subjects(request: Request) -> Any:
    """The module for the model's kind. Each needs an extra of its own."""
    name = "onnx_subjects" if kind_of(request.model) == "onnx" else "torch_subjects"
    return importlib.import_module(f"{__package__}.{name}")


def _load(request: Request, stage: StageHook) -> Any:
    """The PyTorch or ONNX model, fixed to the input shapes if any are given, and its examples."""
    with stage("load", None):
        return _subjects(request).to_compile(request.model, given_by(request))


def _import(request: Request, stage: StageHook, is_whole: bool) -> ir.Module:
    """The model as MLIR, even if it has ops that nothing can lower."""
    kind = kind_of(request.model)
    model = None if kind == "mlir" else _load(request, stage)[0]
    with stage("import", None):
        if model is None:
            return read_module(request.model)
        if kind == "onnx":
            from ...importers.onnx import model as onnx_model

            return onnx_model.to_module(onnx_model.load(model), partial=True)
        from ...importers.pytorch.exported import decompose
        from ...importers.pytorch.flat_program import FlatProgram

        return FlatProgram(decompose(model, "ours" if is_whole else None)).to_module()


def _write_mlir(module: ir.Module, path: Path) -> None:
    # IREE cannot parse the custom form that torch-mlir prints for these ops.
    is_generic = bool(find_ops(module.operation, lambda op: op.name.startswith("tm_tensor.")))
    with replacing(path) as file:
        module.operation.print(file=file, binary=True, print_generic_op_form=is_generic)
