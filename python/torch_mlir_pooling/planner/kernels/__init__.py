"""Plans for the vector kernels."""
