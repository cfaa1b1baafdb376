"""The native backend: pooling as JIT-compiled vector kernels, inside a PyTorch graph."""
