"""Convolution: reading the op, growing it into a group for a kernel, and the portable rewrite."""
