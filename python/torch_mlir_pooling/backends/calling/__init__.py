"""What a compiled program takes and returns, as plain data, and calling it by that description.

Nothing here imports PyTorch, MLIR or IREE, so a saved program can be called without them.
"""
