"""`torch-mlir-pooling-opt`: the stock `torch-mlir-opt`, run before and after our passes."""
