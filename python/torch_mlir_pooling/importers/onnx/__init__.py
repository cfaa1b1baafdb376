"""From an ONNX model to IR of `onnx.*` operators."""

from ...extras import require

require("onnxscript", "loading an ONNX model")
