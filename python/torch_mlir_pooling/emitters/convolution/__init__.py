"""Emitters of convolution: the vector kernel `direct`, and portable linalg."""
