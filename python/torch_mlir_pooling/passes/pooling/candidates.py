"""A pooling op that the pattern has matched."""

from dataclasses import dataclass

from torch_mlir import ir

from ...emitters.linalg.tensors import Order
from ...ops.pooling import Pooling
from ...ops.rules import Rules
from ..mlir.torch_values import Dimension


@dataclass(frozen=True)
class Scaling:
    """The scale and zero point of stored integers, each a number or a value in the IR."""

    scale: ir.Value | float
    zero_point: ir.Value | int


@dataclass(frozen=True)
class OrderedTensor:
    """A Torch tensor that the pooling reads or replaces, and how its dimensions are ordered.

    It has a `scaling` in two cases. A result of a quantized type has to carry its own. And a
    pooling of floats needs it to reach a tensor of integers whose scale only run time knows.
    """

    value: ir.Value
    order: Order
    scaling: Scaling | None = None


@dataclass(frozen=True)
class Candidate:
    """An accepted op, with the neighbours that are folded into it.

    `given` are the op's own operands; `operands` and `results` lie beyond the folded neighbours.
    `before` and `after` list those neighbours from the op outwards.
    """

    op: ir.Operation
    pooling: Pooling
    rules: Rules
    given: tuple[OrderedTensor, ...]
    operands: tuple[OrderedTensor, ...]
    results: tuple[OrderedTensor, ...]
    before: tuple[ir.Operation, ...] = ()
    after: tuple[ir.Operation, ...] = ()

    def past_neighbours(self, dimension: Dimension) -> Dimension:
        """The same length, read where it does not keep a folded neighbour's result alive."""
        for given, folded in zip(self.given, self.operands, strict=True):
            if given.value == dimension.tensor:
                return Dimension(folded.value, folded.order.index(given.order[dimension.position]))
        return dimension


def ordered_results(op: ir.Operation, pooling: Pooling, order: Order) -> tuple[OrderedTensor, ...]:
    return tuple(
        OrderedTensor(result, order) for result in list(op.results)[: len(pooling.result_elements)]
    )
