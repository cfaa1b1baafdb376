"""`compile`: from a model to a callable."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

from torch_mlir import ir

from ...backends.arrays import entry_function
from ...errors import InputError
from ...extras import require
from ...passes.pipeline import Form
from ...report import Report
from .building import lower
from .options import Options


class Compiled(Protocol):
    report: Report

    def __call__(self, /, *inputs: Any, **named: Any) -> Any: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


def compile(
    model: Any,
    *example_inputs: Any,
    backend: str = "native",
    dynamic_shapes: Any = None,
    device: str = "cpu",
    strategy: str | None = None,
    triple: str | None = None,
    cpu: str | None = None,
    cuda_arch: str | None = None,
    verify: bool = True,
) -> Compiled:
    """Compile `model` for inference, with our pooling.

    `model` is an `nn.Module` with example inputs, an `ExportedProgram`, an ONNX `ModelProto` or the
    path of an ONNX file. `backend` is "native", "iree" or "refbackend". `dynamic_shapes` is as in
    `torch.export.export`. `strategy` forces one of the backend's strategies wherever it applies.
    The result's `report` lists the ops lowered.

    The rest is for "iree" alone. `device` may be "cuda". `triple` and `cpu`, or `cuda_arch`, name
    a machine other than this one to compile for. The result's `save(path)` writes a `.vmfb` file.
    """
    options = Options(
        backend, device, strategy, triple=triple, cpu=cpu, cuda_arch=cuda_arch, verify=verify
    )
    if backend == "iree" and not options.machine.is_elsewhere:
        from ...backends.iree.runtime import open_device

        # A missing GPU is better known before the model is compiled than after.
        open_device(device)
    return compile_with(options, model, example_inputs, dynamic_shapes)


def compile_with(
    options: Options, model: Any, example_inputs: Sequence[Any] = (), dynamic_shapes: Any = None
) -> Compiled:
    if _is_onnx(model, options, dynamic_shapes):
        from .onnx_model import CompiledOnnx

        return CompiledOnnx(model, options)
    from .recompiling import Variants
    from .torch_model import CompiledModel

    return CompiledModel(Variants(model, example_inputs, dynamic_shapes, options), options)


def emit_ir(options: Options, model: Any, form: Form) -> tuple[ir.Module, Report]:
    """Stop short of the backend, for an `ExportedProgram` or an ONNX model. The entry is `main`."""
    if _is_onnx(model, options):
        from .onnx_model import import_onnx

        module, _ = import_onnx(model, options)
    else:
        from ...importers.pytorch.flat_program import FlatProgram
        from .variants import import_program

        module, _ = import_program(model, FlatProgram(model), {}, options)
    ir.SymbolTable.set_symbol_name(entry_function(module), "main")
    return module, lower(module, options, form)


def _is_onnx(model: Any, options: Options, dynamic_shapes: Any = None) -> bool:
    """Tell ONNX from PyTorch, and check that the model's kind can be compiled here and so."""
    if not (isinstance(model, str | os.PathLike) or type(model).__name__ == "ModelProto"):
        require("torch", "compiling a PyTorch model")
        return False
    if options.backend == "native":
        raise InputError(
            'an ONNX model needs backend="iree" or "refbackend": '
            '"native" leaves the other ops to PyTorch'
        )
    if dynamic_shapes is not None:
        raise InputError("dynamic_shapes is given, but an ONNX model declares its own shapes")
    require("onnx", "compiling an ONNX model")
    return True
