"""The multiply-add of a convolution, on one vector of sums."""

from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from ...ops.elements import Element
from ...planner.convolution.products import Products
from ..arithmetic import convert, lanes_of, splat
from ..kernels.lanewise import pick
from ..kernels.memory import Buffer, call_intrinsic


def load_weights(products: Products, weights: Buffer, header: Buffer, lanes: int) -> ir.Value:
    """One word for each of `lanes` features."""
    loaded = weights.load(lanes * products.depth)
    if products.depth == 4:
        return loaded
    loaded = convert(loaded, products.weights, products.staged)
    if not products.centres_weights:
        return loaded
    zero_points = Buffer(header.pointer, products.staged).load(lanes * products.depth)
    return (arith.subf if products.staged.is_float else arith.subi)(loaded, zero_points)


def load_word(products: Products, staged: Buffer, lanes: int) -> ir.Value:
    """The word at `staged`, once for each lane."""
    if products.depth == 1:
        return splat(staged.load(), lanes)
    return pick([staged.load(products.depth)], list(range(products.depth)) * lanes)[0]


def multiply_add(
    products: Products, sums: ir.Value, source: ir.Value, weights: ir.Value
) -> ir.Value:
    if products.staged.is_float:
        return vector.fma(source, weights, sums)
    if products.instruction and products.depth == 4:
        return call_intrinsic(products.instruction, sums.type, sums, source, weights)
    if products.instruction:
        return arith.addi(sums, call_intrinsic(products.instruction, sums.type, source, weights))
    kind = products.weights if products.depth == 4 else products.staged
    terms = arith.muli(
        convert(source, products.staged, Element.I32), convert(weights, kind, Element.I32)
    )
    count = lanes_of(terms) or 1
    parts = [pick([terms], range(n, count, products.depth))[0] for n in range(products.depth)]
    total = parts[0]
    for part in parts[1:]:
        total = arith.addi(total, part)
    return arith.addi(sums, total)
