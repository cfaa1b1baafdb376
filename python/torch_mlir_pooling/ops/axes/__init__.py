"""How the windows lie along one spatial axis. Every kind answers the questions of `Axis`."""

from .axis import Axis, Period, Taps
from .indexed import Indexed, Neighbourhood
from .sliding import Sliding, Transposed, whole
from .uneven import Adaptive, Fractional, adaptive

__all__ = [
    "Adaptive",
    "Axis",
    "Fractional",
    "Indexed",
    "Neighbourhood",
    "Period",
    "Sliding",
    "Taps",
    "Transposed",
    "adaptive",
    "whole",
]
