"""`compile`: from a model to a callable."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

from torch_mlir import ir

from ...backends.arrays import entry_function
from ...errors import InputError, public_entry
from ...extras import require
from ...passes.pipeline import Form
from ...report import Report
from ..progress import Progress
from .advice import suggesting_fixed_sizes
from .building import Imported, emit
from .options import Options


class Compiled(Protocol):
    @property
    def report(self) -> Report: ...

    def __call__(self, /, *inputs: Any, **named: Any) -> Any: ...

    def save(self, path: str | os.PathLike[str]) -> None: ...


@public_entry
def compile(
    model: Any,
    *example_inputs: Any,
    backend: str = "native",
    dynamic_shapes: Any = None,
    device: str = "cpu",
    strategy: str | None = None,
    verify: bool = True,
    threads: int | None = None,
    triple: str | None = None,
    cpu: str | None = None,
    cuda_arch: str | None = None,
    vulkan_target: str | None = None,
) -> Compiled:
    """Compile `model` for inference, with our pooling.

    `model` is an `nn.Module` with example inputs, an `ExportedProgram`, an ONNX `ModelProto`, or
    the path of a `.pt2` or ONNX file. `backend` is "native", "iree" or "refbackend".
    `dynamic_shapes` is as in `torch.export.export`. `strategy` forces one of the backend's
    strategies wherever it applies. Unless `verify` is false, "iree" and "refbackend" compare what
    they have built with eager PyTorch or ONNX Runtime. The result's `report` lists the ops lowered.

    The rest is for "iree" alone. `threads` limits its workers. `device` may be "cuda" or "vulkan".
    `triple` and `cpu`, `cuda_arch` or `vulkan_target` name a machine other than this one to compile
    for. The result's `save(path)` writes a `.vmfb` file.
    """
    machine = triple, cpu, cuda_arch, vulkan_target
    options = Options(backend, device, strategy, Progress(), *machine, threads, verify=verify)
    if backend == "iree" and not options.machine.is_elsewhere:
        from ...backends.iree.runtime import open_device

        # A missing GPU is better known before the model is compiled than after.
        open_device(device, threads)
    return compile_with(options, model, example_inputs, dynamic_shapes)


def compile_with(
    options: Options, model: Any, example_inputs: Sequence[Any] = (), dynamic_shapes: Any = None
) -> Compiled:
    if _is_onnx(model):
        if options.backend == "native":
            raise InputError(
                'an ONNX model needs backend="iree" or "refbackend": '
                '"native" leaves the other ops to PyTorch'
            )
        if dynamic_shapes is not None:
            raise InputError("dynamic_shapes is given, but an ONNX model declares its own shapes")
        require("onnx", "compiling an ONNX model")
        from .onnx_model import CompiledOnnx

        return CompiledOnnx(model, example_inputs, options)
    require("torch", "compiling a PyTorch model")
    from ...importers.pytorch.program_files import read_program
    from .recompiling import Variants
    from .torch_model import CompiledModel

    model = read_program(model) if isinstance(model, str | os.PathLike) else model
    return CompiledModel(Variants(model, example_inputs, dynamic_shapes, options))


def emit_ir(
    options: Options, model: Any, form: Form, examples: Sequence[Any] = ()
) -> tuple[ir.Module, Report]:
    """Stop short of the backend, for an `ExportedProgram` or an ONNX model. The entry is `main`."""
    imported = import_whole(options, model, examples)
    ir.SymbolTable.set_symbol_name(entry_function(imported.module), "main")
    with suggesting_fixed_sizes(lambda: any(None in s.shape for s in imported.signature.inputs)):
        return imported.module, emit(imported, options, form)


def import_whole(options: Options, model: Any, examples: Sequence[Any] = ()) -> Imported:
    """`examples` are for an ONNX model. A program holds its own."""
    if _is_onnx(model):
        from .onnx_model import import_onnx

        return import_onnx(model, examples, options)
    from .variants import export, import_program

    return import_program(export(model, (), {}, None, options), {}, options)


def _is_onnx(model: Any) -> bool:
    if isinstance(model, str | os.PathLike):
        return not os.fsdecode(model).lower().endswith(".pt2")
    return type(model).__name__ == "ModelProto"
