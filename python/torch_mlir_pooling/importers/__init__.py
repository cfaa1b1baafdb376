"""Importers: from a PyTorch or ONNX model to IR in which the pooling ops survive."""
