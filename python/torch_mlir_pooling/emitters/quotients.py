"""Division that is rounded as on a CPU, for a quotient whose last bit decides something."""

from torch_mlir import ir
from torch_mlir.dialects import arith

from ..ops.elements import Element
from ..ops.sizes import Size
from .arithmetic import constant, type_of
from .control import choose
from .indexing import as_element

# An f32 has 24 bits, so half of them times a divisor of this many is exact.
_HALF = 12


def rounded_quotient(dividend: ir.Value, divisor: Size, element: Element) -> ir.Value:
    """A finite float over a positive integer.

    Vulkan lets an f32 quotient be over two places out, so this adds the share of the remainder.
    """
    number = as_element(divisor, element)
    quotient = arith.divf(dividend, number)
    if element is not Element.F32 or (isinstance(divisor, int) and divisor.bit_count() == 1):
        return quotient
    bits = arith.bitcast(type_of(Element.I32), quotient)
    head = arith.bitcast(quotient.type, arith.andi(bits, constant(-(2**_HALF), Element.I32)))
    remainder = dividend
    for part in (head, arith.subf(quotient, head)):
        remainder = arith.subf(remainder, arith.mulf(part, number))
    mended = arith.addf(quotient, arith.divf(remainder, number))
    return choose(divisor < 2**_HALF, [mended], [quotient])[0]
