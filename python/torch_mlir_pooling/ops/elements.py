"""The element types that pooling takes."""

from __future__ import annotations

import enum
from functools import cached_property


class Element(enum.Enum):
    """An element type. The value is its name in PyTorch and NumPy."""

    F64 = "float64"
    F32 = "float32"
    F16 = "float16"
    BF16 = "bfloat16"
    I64 = "int64"
    I32 = "int32"
    I16 = "int16"
    I8 = "int8"
    U8 = "uint8"

    def __str__(self) -> str:
        return self.value

    @cached_property
    def is_float(self) -> bool:
        return "float" in self.value

    @cached_property
    def bits(self) -> int:
        return int(self.name.lstrip("BFIU"))

    @cached_property
    def widened(self) -> Element:
        """The type to compute in: half types are too coarse to hold a partial result."""
        return Element.F32 if self.is_float and self.bits == 16 else self

    @cached_property
    def lowest(self) -> float:
        if self.is_float:
            return float("-inf")
        return 0 if self is Element.U8 else -(1 << (self.bits - 1))

    @cached_property
    def highest(self) -> float:
        return float("inf") if self.is_float else self.lowest + (1 << self.bits) - 1
