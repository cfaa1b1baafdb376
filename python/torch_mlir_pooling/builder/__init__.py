"""Emit our pooling into a function of your own, with no Torch op. See docs/builder.md."""

from .emission import emit
from .pool import Pool

__all__ = ["Pool", "emit"]
