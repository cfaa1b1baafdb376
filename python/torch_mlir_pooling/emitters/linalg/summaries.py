"""The greatest of some measures over a tensor, for a check or a choice at run time."""

import math
from collections.abc import Callable, Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.sizes import Shape, Size, product, unflatten
from ..arithmetic import constant
from ..control import State, fold
from ..indexing import as_element, as_size
from .generic import Input, Iteration, generic, tabulate
from .tensors import Tensor, row_major

# Gives the measures at a point, from the tensors' elements there.
Measure = Callable[[State, Shape], Sequence[Size]]
# The threads that share a run of elements whose length only run time knows.
_SHARES = 256


def greatest(
    tensors: Sequence[Tensor], kept: int, count: int, measure: Measure, spreads: bool
) -> list[Tensor]:
    """Each of `count` measures at its greatest, or 0, over all but the `kept` first dimensions.

    If it `spreads`, many threads each reduce a share first.
    """
    size = product(tensors[0].shape[kept:])
    shares = math.isqrt(size) if isinstance(size, int) else _SHARES
    if not spreads or shares <= 1:
        return _reduced(tensors, kept, count, measure)
    parts = _looped(tensors, kept, count, measure, (shares,))
    # For CUDA, IREE cannot compile a dynamic `linalg` reduction that has several results.
    return _looped(parts, kept, count, lambda values, _: list(map(as_size, values)), ())


def _raised(state: State, measures: Sequence[Size]) -> State:
    return list(map(arith.maxsi, state, (as_element(size, Element.I64) for size in measures)))


def _looped(
    tensors: Sequence[Tensor], kept: int, count: int, measure: Measure, shares: Shape
) -> list[Tensor]:
    """Each result loops over its share of the elements. `shares` is a last dimension, or none."""
    shape, readers = tensors[0].shape, [tensor.reader() for tensor in tensors]

    def share(at: Iteration) -> State:
        def step(offset: Size, state: State) -> State:
            point = at.point[:kept] + unflatten(offset, shape[kept:])
            return _raised(state, measure([reader(point) for reader in readers], point))

        zeros = [constant(0, Element.I64)] * count
        return fold(sum(at.point[kept:]), product(shape[kept:]), zeros, step, product(shares))

    sizes = shape[:kept] + shares
    return tabulate(sizes, row_major(sizes), [Element.I64] * count, share)


def _reduced(tensors: Sequence[Tensor], kept: int, count: int, measure: Measure) -> list[Tensor]:
    shape, zero = tensors[0].shape, constant(0, Element.I64)
    # If IREE fuses a producer into this, it mixes up the dynamic sizes of that dispatch's results.
    inputs = [
        Input(tensor.unfused(), lambda at, loops: [ir.AffineConstantExpr.get(0), *at, *loops])
        for tensor in tensors
    ]
    outputs = [Tensor.filled(shape[:kept], row_major(shape[:kept]), zero) for _ in range(count)]

    def body(at: Iteration) -> State:
        return _raised(at.outputs, measure(at.inputs, at.point + at.taps))

    return generic(inputs, outputs, body, len(shape) - kept)
