"""An ONNX model, compiled."""

import os
from typing import Any, NoReturn

import numpy as np
import onnx
from torch_mlir import ir

from ...backends.calling.caller import Caller
from ...backends.calling.signature import Parameter, Signature, Slot
from ...importers.onnx.model import ModelOrPath, load, to_module
from ...importers.onnx.shapes import declared_shape
from .building import build
from .options import Options
from .saving import refuse_pickling, save


def fed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in weights]


def dtype_of(info: onnx.ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type))


class CompiledOnnx:
    """Takes NumPy arrays or torch tensors, by position or name, and returns the same kind."""

    def __init__(self, model_or_path: ModelOrPath, options: Options) -> None:
        module, signature = import_onnx(model_or_path, options)
        executable, self.report = build(module, options)
        self._caller = Caller(signature, executable, device=options.device)
        self._options = options

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        return self._caller(*inputs, **named)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.vmfb` file that IREE's tools and `torch_mlir_pooling.load` can run."""
        save(self._caller, self._options, path)

    def __deepcopy__(self, memo: object = None) -> "CompiledOnnx":
        """Nothing in a compiled ONNX model changes, so it serves as its own copy."""
        return self

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        refuse_pickling()


def import_onnx(model_or_path: ModelOrPath, options: Options) -> tuple[ir.Module, Signature]:
    with options.stage("import", None):
        model = load(model_or_path)
        module = to_module(model)
    inputs, outputs = list(map(_slot, fed_inputs(model))), list(map(_slot, model.graph.output))
    tree = None if len(outputs) == 1 else {"tuple": [None] * len(outputs)}
    return module, Signature([Parameter(slot.name) for slot in inputs], inputs, outputs, tree)


def _slot(info: onnx.ValueInfoProto) -> Slot:
    return Slot(info.name, "tensor", dtype_of(info).name, list(declared_shape(info)))
