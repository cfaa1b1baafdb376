"""Reading Torch-dialect IR and running stock passes on it, whatever the op."""
