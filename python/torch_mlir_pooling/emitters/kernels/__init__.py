"""Emitters of explicit vector code over raw buffers, for the JIT and for IREE alike."""
