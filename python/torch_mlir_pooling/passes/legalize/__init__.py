"""Rewriting the ops that torch-mlir gets wrong or refuses into ops that it gets right.

A legalization is a function of a module, listed under the moment at which it runs.
"""
