"""Work across the lanes of a vector."""

from collections.abc import Sequence

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith, vector

from ...description.elements import Element
from ...description.sizes import Expr, Size, symbol
from ..arithmetic import constant, lanes_of, splat, type_of
from ..control import State
from ..indexing import as_element, indices
from ..reducers import Reducer


def counting(start: Size, lanes: int) -> Expr:
    """A size whose lanes are start, start + 1, and so on. They must fit 32 bits."""
    steps = ir.DenseElementsAttr.get(
        np.arange(lanes, dtype=np.int32), type=type_of(Element.I32, lanes)
    )
    return symbol(
        arith.addi(as_element(start, Element.I32, lanes), arith.constant(steps.type, steps))
    )


def per_lane(size: Size, lanes: int) -> ir.Value:
    """Emit a size or a condition that is built on `counting`, as a vector."""

    def leaf(value: int | ir.Value) -> ir.Value:
        if isinstance(value, int):
            return constant(min(value, int(Element.I32.highest)), Element.I32, lanes)
        if isinstance(value.type, ir.IndexType):
            value = arith.index_cast(type_of(Element.I32), value)
        return splat(value, lanes)

    return indices([size], leaf)[0]


def pick(state: State, lanes: Sequence[int | None], identity: State = ()) -> State:
    """These lanes of each vector of `state`. None takes a lane of the equally wide `identity`."""
    width = lanes_of(state[0])
    if list(lanes) == list(range(width or 0)):
        return state
    mask = [width if lane is None else lane for lane in lanes]
    return [
        vector.shuffle(v, other, mask) for v, other in zip(state, identity or state, strict=True)
    ]


def keep(condition: Size, state: State, identity: State) -> State:
    """`state` in the lanes where a per-lane condition holds, and `identity` in the others."""
    if condition is True:
        return state
    mask = per_lane(condition, lanes_of(state[0]) or 1)
    return [arith.select(mask, value, other) for value, other in zip(state, identity, strict=True)]


def pieces(value: ir.Value, lanes: int) -> list[ir.Value]:
    """`value` cut into vectors of `lanes`. The last may repeat some lanes."""
    width = lanes_of(value) or 1
    starts = range(0, width, lanes)
    return [pick([value], [min(s + n, width - 1) for n in range(lanes)])[0] for s in starts]


def narrow(reducer: Reducer, value: ir.Value, lanes: int) -> ir.Value:
    """Combine a vector's lanes down to `lanes`, which divides their number."""
    return combine_all(reducer, pieces(value, lanes))


def combine_all(reducer: Reducer, parts: list[ir.Value]) -> ir.Value:
    """Combine vectors as a tree, whose latency is low."""
    while len(parts) > 1:
        pairs = [
            reducer.combine([a], [b])[0] for a, b in zip(parts[::2], parts[1::2], strict=False)
        ]
        parts = pairs + parts[2 * len(pairs) :]
    return parts[0]


def across(reducer: Reducer, value: ir.Value) -> ir.Value:
    """Combine all lanes of a register into a scalar."""
    while (width := lanes_of(value) or 1) > 1:
        value = narrow(reducer, value, width // 2)
    return vector.extract(value, [], [0])
