"""Slim versions of real architectures, through each of PyTorch's exporters."""
