"""Emitters of linalg on tensors."""
