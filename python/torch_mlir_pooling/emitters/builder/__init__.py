"""The insides of `torch_mlir_pooling.builder`."""
