"""`compile`: from a model to a callable."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

from ..errors import InputError
from ..report import Report
from ..toolchain.extras import require
from .options import Options


class Compiled(Protocol):
    report: Report

    def __call__(self, *inputs: Any, **named: Any) -> Any: ...


def compile(
    model: Any,
    *example_inputs: Any,
    backend: str = "native",
    dynamic_shapes: Any = None,
    device: str = "cpu",
    strategy: str | None = None,
) -> Compiled:
    """Compile `model` for inference, with our pooling.

    `model` is an `nn.Module` with example inputs, an `ExportedProgram`, an ONNX `ModelProto` or the
    path of an ONNX file. `backend` is "native", "iree" or "refbackend", and "iree" also takes
    `device="cuda"`. `dynamic_shapes` is as in `torch.export.export`. `strategy` forces one of the
    backend's strategies wherever it applies. The result's `report` lists the ops lowered.
    """
    return compile_with(Options(backend, device, strategy), model, example_inputs, dynamic_shapes)


def compile_with(
    options: Options, model: Any, example_inputs: Sequence[Any] = (), dynamic_shapes: Any = None
) -> Compiled:
    if isinstance(model, str | os.PathLike) or type(model).__name__ == "ModelProto":
        if options.backend == "native":
            raise InputError(
                'an ONNX model needs backend="iree" or "refbackend": '
                '"native" leaves the other ops to PyTorch'
            )
        if dynamic_shapes is not None:
            raise InputError("dynamic_shapes is given, but an ONNX model declares its own shapes")
        require("onnx", "compiling an ONNX model")
        from .onnx_model import compile_onnx

        return compile_onnx(model, options)
    require("torch", "compiling a PyTorch model")
    from .torch_model import compile_torch

    return compile_torch(model, example_inputs, dynamic_shapes, options)
