"""ONNX models to linalg on tensors, with our pooling."""

from .toolchain.extras import require

require("onnx", "torch_mlir_pooling.onnx")

from torch_mlir import ir

from .conv3d_pass.cropping import crop_convolution_inputs
from .conv3d_pass.decomposition import decompose_conv3d
from .model_import.onnx_model import ModelOrPath, load, to_module
from .pooling_pass.lowering import lower_pooling
from .toolchain.pipeline import ONNX_TO_BACKEND, to_linalg

__all__ = ["import_and_lower"]


def import_and_lower(
    model_or_path: ModelOrPath, *, strategy: str | None = None, target: str = "cpu"
) -> ir.Module:
    """Import an `onnx.ModelProto` or a file, and lower all of it to linalg on tensors.

    A pooling node that we cannot lower is an error, since torch-mlir's answer may be wrong.
    For the target "iree-cpu", the convolutions too are put into forms that IREE runs well.
    """
    module = to_module(load(model_or_path))
    lower_pooling(module, strategy=strategy, strict=True, target=target)
    if target == "iree-cpu":
        decompose_conv3d(module)
    to_linalg(module, ONNX_TO_BACKEND)
    if target == "iree-cpu":
        crop_convolution_inputs(module)
    return module
