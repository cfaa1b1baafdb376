"""What the project needs of MLIR, torch-mlir and the optional packages, whatever the op."""
