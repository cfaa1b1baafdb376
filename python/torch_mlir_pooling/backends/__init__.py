"""Backends: they turn IR into something that runs."""
