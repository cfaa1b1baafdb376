"""From an ONNX model to IR of `onnx.*` operators."""
