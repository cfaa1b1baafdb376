"""Planners: pure functions from a description to the way in which it is computed."""
