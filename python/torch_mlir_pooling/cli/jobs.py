"""What `explain` and `check` do, in the child process."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from torch_mlir import ir

from ..compiled.entry import compile_with
from ..compiled.options import Options, StageHook
from ..errors import InputError
from ..pooling_pass.lowering import lower_pooling
from ..toolchain.context import new_context
from ..toolchain.extras import require
from ..toolchain.mlir_files import read_source
from .comparison import run_and_compare
from .models import kind_of

Shapes = Sequence[Sequence[int]]


def explain(
    model: str, shapes: Shapes, backend: str, device: str, stage: StageHook
) -> dict[str, Any]:
    kind = kind_of(model)
    if backend == "native":
        if kind in ("onnx", "mlir"):
            raise InputError(f"the native backend takes PyTorch models, but '{model}' is not one")
        from .torch_subjects import load

        with stage("load", None):
            program, _ = load(model, shapes)
        report = compile_with(Options(backend, stage=stage), program).report
    else:
        with stage("import", None):
            module = _import(model, kind, shapes)
        with stage("lower pooling", module):
            report = lower_pooling(module, target="cpu" if device == "cpu" else "gpu")
    return {"status": "ok", "ops": [asdict(entry) for entry in report.entries]}


def _import(model: str, kind: str, shapes: Shapes) -> ir.Module:
    if kind == "mlir":
        source = read_source(model)
        try:
            return source.parse(new_context())
        except ir.MLIRError as error:
            found = [f"{source.place(d.location)}: {d.message}" for d in error.error_diagnostics]
            raise InputError(f"cannot parse '{model}': {'; '.join(found)}") from None
    if kind == "onnx":
        require("onnx", "reading an ONNX model")
        from ..model_import import onnx_model

        return onnx_model.to_module(onnx_model.load(model))
    from .torch_subjects import load

    program, _ = load(model, shapes)
    from ..model_import.exported import decompose
    from ..model_import.flat_program import FlatProgram

    return FlatProgram(decompose(program)).to_module()


def check(
    model: str, shapes: Shapes, backend: str | None, device: str, stage: StageHook
) -> dict[str, Any]:
    kind = kind_of(model)
    if kind == "mlir":
        raise InputError(
            f"'{model}' has no oracle to be compared with: a .mlir file is for explain"
        )
    options = Options(
        backend or ("iree" if kind == "onnx" or device != "cpu" else "native"), device, stage=stage
    )
    with stage("load", None):
        if kind == "onnx":
            from . import onnx_subjects

            subject = onnx_subjects.subject(model, shapes)
        else:
            from . import torch_subjects

            subject = torch_subjects.subject(*torch_subjects.load(model, shapes))
    return run_and_compare(subject, options) | {"backend": options.backend}
