"""Rewriting the ops that torch-mlir gets wrong or refuses into ops that it gets right.

A legalization is a function of a module, listed in `table.py`. Its docstring, or else its
module's, names the fault. `python -m e2e.suites.workarounds` shows if that is gone.
"""
