"""An ONNX model, compiled."""

import sys
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from ..errors import InputError
from ..interface.operands import Executable
from ..model_import.onnx_model import ModelOrPath, load, to_module
from ..model_import.onnx_shapes import declared_shape
from ..report import Report
from ..toolchain.pipeline import ONNX_TO_BACKEND
from .options import Options, build


def fed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in weights]


def dtype_of(info: onnx.ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type))


class CompiledOnnx:
    """Takes NumPy arrays or torch tensors, by position or name, and returns the same kind."""

    def __init__(self, model: onnx.ModelProto, executable: Executable, report: Report) -> None:
        self.report = report
        self._executable = executable
        self._inputs = {
            info.name: (dtype_of(info), declared_shape(info)) for info in fed_inputs(model)
        }
        self._result_dtypes = [dtype_of(info) for info in model.graph.output]

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        given = dict(zip(self._inputs, inputs, strict=False)) | named
        if len(inputs) + len(named) != len(self._inputs) or set(given) != set(self._inputs):
            raise InputError(
                f"{len(inputs) + len(named)} inputs are given, "
                f"but the model takes {list(self._inputs)}"
            )
        arrays = [self._checked(name, given[name]) for name in self._inputs]
        pairs = zip(self._executable(arrays), self._result_dtypes, strict=True)
        results: list[Any] = [np.asarray(result).view(dtype) for result, dtype in pairs]
        if any(map(_is_tensor, given.values())):
            results = list(map(_to_tensor, results))
        return results[0] if len(results) == 1 else tuple(results)

    def _checked(self, name: str, value: Any) -> NDArray[Any]:
        dtype, shape = self._inputs[name]
        if not (_is_tensor(value) or isinstance(value, np.ndarray | np.generic)):
            raise InputError(
                f"input {name} is a {type(value).__name__}, but must be an array or a tensor"
            )
        if str(value.dtype).removeprefix("torch.") != dtype.name:
            raise InputError(f"input {name} has dtype {value.dtype}, but must have {dtype}")
        pairs = zip(value.shape, shape, strict=False)
        if value.ndim != len(shape) or any(size not in (None, found) for found, size in pairs):
            expected = ", ".join("?" if size is None else str(size) for size in shape)
            raise InputError(
                f"input {name} has shape {list(value.shape)}, but must have [{expected}]"
            )
        if _is_tensor(value):
            from .torch_model import to_operand

            value = to_operand(value.detach())
        return np.asarray(value, order="C").view(
            dtype if dtype.kind == "c" else f"i{dtype.itemsize}"
        )


def _is_tensor(value: object) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _to_tensor(array: NDArray[Any]) -> Any:
    torch = sys.modules["torch"]
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def compile_onnx(model_or_path: ModelOrPath, options: Options) -> CompiledOnnx:
    with options.stage("import", None):
        model = load(model_or_path)
        module = to_module(model)
    return CompiledOnnx(model, *build(module, ONNX_TO_BACKEND, options))
