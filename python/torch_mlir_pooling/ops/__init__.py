"""What an op computes, as plain data that knows neither MLIR nor PyTorch."""
