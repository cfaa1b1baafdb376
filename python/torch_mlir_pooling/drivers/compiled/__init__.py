"""Whole models, compiled for a backend and wrapped as callables."""
