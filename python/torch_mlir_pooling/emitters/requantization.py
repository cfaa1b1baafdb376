"""From a number of the source's quantization steps to a stored result."""

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, math

from ..ops.elements import Element
from ..ops.pooling import Requantization
from .arithmetic import constant, convert, lanes_of


def requantize(steps: ir.Value, both: Requantization) -> ir.Value:
    """Dequantize and quantize with the float path's own f32 steps, so that ties round alike."""
    result = both.result

    def number(value: float) -> ir.Value:
        return constant(value, Element.F32, lanes_of(steps))

    real = arith.mulf(steps, number(both.source.scale))
    if result.by_reciprocal:
        scaled = arith.mulf(real, number(float(np.float32(1 / result.scale))))
    else:
        scaled = arith.divf(real, number(result.scale))
    lowest, highest = (
        number(limit - result.zero_point) for limit in (result.lowest, result.highest)
    )
    scaled = arith.select(arith.cmpf(arith.CmpFPredicate.OGT, scaled, lowest), scaled, lowest)
    scaled = arith.select(arith.cmpf(arith.CmpFPredicate.OLT, scaled, highest), scaled, highest)
    stored = arith.addf(math.roundeven(scaled), number(result.zero_point))
    return convert(convert(stored, Element.F32, Element.I32), Element.I32, result.element)
