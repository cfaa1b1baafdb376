"""The greatest of some measures over a tensor, for a check or a choice at run time."""

import math
from collections.abc import Callable, Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.sizes import Shape, Size, product, unflatten
from ..arithmetic import constant
from ..control import State, fold
from ..indexing import as_element
from .generic import Input, Iteration, generic, tabulate
from .tensors import Tensor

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
    shape, zero = tensors[0].shape, constant(0, Element.I64)

    def raised(state: State, values: State, point: Shape) -> State:
        found = (as_element(size, Element.I64) for size in measure(values, point))
        return list(map(arith.maxsi, state, found))

    size = product(shape[kept:])
    shares = math.isqrt(size) if isinstance(size, int) else _SHARES
    if spreads and shares > 1:
        readers = [tensor.reader() for tensor in tensors]

        def share(at: Iteration) -> State:
            def step(offset: Size, state: State) -> State:
                point = at.point[:kept] + unflatten(offset, shape[kept:])
                return raised(state, [reader(point) for reader in readers], point)

            return fold(at.point[-1], size, [zero] * count, step, shares)

        parts = tabulate((*shape[:kept], shares), _plain(kept + 1), [Element.I64] * count, share)
        return _reduced(
            parts, kept, count, lambda at: list(map(arith.maxsi, at.outputs, at.inputs))
        )
    return _reduced(
        tensors, kept, count, lambda at: raised(at.outputs, at.inputs, at.point + at.taps)
    )


def _plain(rank: int) -> tuple[int, ...]:
    return tuple(range(rank))


def _reduced(
    tensors: Sequence[Tensor], kept: int, count: int, body: Callable[[Iteration], State]
) -> list[Tensor]:
    shape, zero = tensors[0].shape, constant(0, Element.I64)
    # If IREE fuses a producer into this, it mixes up the dynamic sizes of that dispatch's results.
    inputs = [
        Input(tensor.unfused(), lambda at, loops: [ir.AffineConstantExpr.get(0), *at, *loops])
        for tensor in tensors
    ]
    outputs = [Tensor.filled(shape[:kept], _plain(kept), zero) for _ in range(count)]
    return generic(inputs, outputs, body, len(shape) - kept)
