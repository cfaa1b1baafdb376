"""What the commands do, in the child process."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from torch_mlir import ir

from ...backends.files import replacing
from ...errors import InputError
from ...passes.mlir.traversal import find_ops
from ...passes.pipeline import StageHook
from ...passes.standalone import lower_pooling
from ...report import Entry
from ..compiled.entry import compile_with, emit_ir
from ..compiled.options import Options
from ..mlir_files import read_module
from .arguments import Request
from .comparison import run_and_compare
from .models import kind_of


def explain(request: Request, stage: StageHook) -> dict[str, Any]:
    kind = kind_of(request.model)
    names_machine = request.device != "cpu" or request.triple or request.cpu or request.cuda_arch
    # The reference backend runs the pass's own linalg.
    options = _options(request, "iree" if names_machine else "refbackend", stage)
    if options.backend == "native":
        if kind in ("onnx", "mlir"):
            raise InputError(
                f"the native backend takes PyTorch models, but '{request.model}' is not one"
            )
        return _success(compile_with(options, _load(request, stage)).report.entries)
    module = _import(request, stage)
    with stage("lower pooling", module):
        report = lower_pooling(module, strategy=options.strategy, target=options.pooling_target)
    return _success(report.entries)


def check(request: Request, stage: StageHook) -> dict[str, Any]:
    kind = kind_of(request.model)
    if kind == "mlir":
        raise InputError(
            f"'{request.model}' has no oracle to be compared with: a .mlir file is for explain"
        )
    needs_iree = kind == "onnx" or request.device != "cpu"
    options = _options(request, "iree" if needs_iree else "native", stage)
    if options.backend == "iree":
        from ...backends.iree.runtime import open_device

        open_device(options.device)
    with stage("load", None):
        if kind == "onnx":
            from . import onnx_subjects

            subject = onnx_subjects.subject(request.model, request.input_shape)
        else:
            from . import torch_subjects

            program, inputs = torch_subjects.load(request.model, request.input_shape)
            subject = torch_subjects.subject(program, inputs)
    return run_and_compare(subject, options) | {"backend": options.backend}


def compile(request: Request, product: Path, stage: StageHook) -> dict[str, Any]:
    if kind_of(request.model) == "mlir":
        raise InputError(
            f"'{request.model}' is MLIR, but compile takes a .pt2 or .onnx file: "
            "give MLIR to torch-mlir-pooling-opt, and the result to iree-compile"
        )
    options = _options(request, "iree", stage)
    platform = str(options.machine.platform)
    model = _load(request, stage)
    if request.emit == "vmfb":
        compiled = compile_with(options, model)
        report = compiled.report
        with stage("save", None):
            compiled.save(product)
    else:
        module, report = emit_ir(options, model, request.emit)
        with stage("save", None):
            _write_mlir(module, product)
    return _success(report.entries) | {"platform": platform}


def _options(request: Request, default_backend: str, stage: StageHook) -> Options:
    return Options(
        request.backend or default_backend,
        request.device,
        request.strategy,
        stage,
        triple=request.triple,
        cpu=request.cpu,
        cuda_arch=request.cuda_arch,
        verify=request.verify,
    )


def _success(entries: Iterable[Entry]) -> dict[str, Any]:
    return {"status": "ok", "ops": list(map(asdict, entries))}


def _load(request: Request, stage: StageHook) -> Any:
    """The PyTorch or ONNX model, fixed to the input shapes if any are given."""
    with stage("load", None):
        if kind_of(request.model) == "onnx":
            from . import onnx_subjects

            return onnx_subjects.to_compile(request.model, request.input_shape)
        from . import torch_subjects

        return torch_subjects.to_compile(request.model, request.input_shape)


def _import(request: Request, stage: StageHook) -> ir.Module:
    """The model as MLIR, even if it has ops that nothing can lower."""
    kind = kind_of(request.model)
    model = None if kind == "mlir" else _load(request, stage)
    with stage("import", None):
        if model is None:
            return read_module(request.model)
        if kind == "onnx":
            from ...importers.onnx import model as onnx_model

            return onnx_model.to_module(onnx_model.load(model), partial=True)
        from ...importers.pytorch.exported import decompose
        from ...importers.pytorch.flat_program import FlatProgram

        return FlatProgram(decompose(model)).to_module()


def _write_mlir(module: ir.Module, path: Path) -> None:
    # IREE cannot parse the custom form that torch-mlir prints for these ops.
    is_generic = bool(find_ops(module.operation, lambda op: op.name.startswith("tm_tensor.")))
    with replacing(path) as file:
        module.operation.print(file=file, binary=True, print_generic_op_form=is_generic)
