"""When dequantize, pool, quantize may run on the stored integers."""

import math

from ...errors import UnsupportedPoolingError
from ..elements import Element
from ..epilogue import Quantize, Quantized
from ..fusing import on_stored
from ..pooling import Pooling

STORED = (Element.I8, Element.U8)


def quantized(
    element: object,
    scale: object,
    zero_point: object,
    limits: tuple[object, object] | None = None,
    by_reciprocal: bool = False,
) -> Quantized | None:
    """Per-tensor parameters, or None unless they are constants that keep the order of values."""
    if not (isinstance(element, Element) and element in STORED):
        return None
    lowest, highest = limits or (element.lowest, element.highest)
    if not (isinstance(zero_point, int) and isinstance(lowest, int) and isinstance(highest, int)):
        return None
    if not (isinstance(scale, float) and math.isfinite(scale) and scale > 0):
        return None
    if not (
        element.lowest <= min(zero_point, lowest) <= max(zero_point, highest) <= element.highest
    ):
        return None
    return Quantized(element, scale, zero_point, lowest, highest, by_reciprocal)


def fuse(pooling: Pooling, source: Quantized | None, result: Quantized | None) -> Pooling | None:
    """The pooling on stored integers, or None where that would change the answer."""
    if source is None or result is None or pooling.element is not Element.F32:
        return None
    return on_stored(pooling, source, (Quantize(result),))


def average_of_stored(pooling: Pooling, element: Element, zero_point: object) -> Pooling:
    """An average of floats, moved to a quantized tensor whose scaling the result keeps.

    The scale cancels. So does the zero point where the divisor counts just the real taps, and
    without it ties round as in PyTorch, which adds the zero point before it rounds.
    """
    average = pooling.average
    assert average is not None
    counts_padding = average.count_padding and any(
        axis.sliding and (axis.sliding.pad_before, axis.sliding.pad_after) != (0, 0)
        for axis in pooling.axes
    )
    needs_zero_point = counts_padding or average.divisor is not None
    steps = quantized(element, 1.0, zero_point if needs_zero_point else 0)
    fused = fuse(pooling, steps, steps)
    if fused is None:
        raise UnsupportedPoolingError(
            "it counts padding or has a divisor_override, so the zero point of its quantized input "
            f"must be a constant in the range of {element}"
        )
    return fused
