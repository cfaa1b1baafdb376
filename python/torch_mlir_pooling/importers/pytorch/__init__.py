"""From a PyTorch model to Torch-dialect IR."""
