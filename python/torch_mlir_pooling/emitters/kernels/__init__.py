"""Emitters of explicit vector code over raw buffers, for the native backend."""
