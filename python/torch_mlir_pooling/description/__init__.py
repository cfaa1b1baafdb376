"""What a pooling computes, as plain data that knows neither MLIR nor PyTorch."""
