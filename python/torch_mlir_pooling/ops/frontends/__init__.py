"""Frontends: from the plain arguments of a Torch or ONNX op to its description."""
