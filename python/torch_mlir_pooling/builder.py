"""Emit our pooling into a function of your own, with no Torch op. See docs/builder.md."""

from .emitters.builder.emission import emit
from .emitters.builder.pool import Pool

__all__ = ["Pool", "emit"]
