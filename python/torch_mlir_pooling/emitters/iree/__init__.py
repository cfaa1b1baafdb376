"""Emitters that put a kernel where stock IREE compiles and runs it."""
