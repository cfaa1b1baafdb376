"""Rewriting a module. `pipeline` has the one order of the passes."""
