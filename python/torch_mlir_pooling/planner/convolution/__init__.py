"""Plans for a convolution: the vector kernel `direct`, or else portable linalg."""
