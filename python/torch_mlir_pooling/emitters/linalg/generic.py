"""A builder for `linalg.generic`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import linalg

from ...ops.elements import Element
from ...ops.sizes import Shape, Size, symbol
from ..arithmetic import constant
from ..control import State
from .tensors import Order, Tensor, logical, physical, row_major

Affine = Any  # ir.AffineExpr


@dataclass(frozen=True)
class Input:
    """A tensor, and its logical coordinates as a function of the result's and the reduction's."""

    tensor: Tensor
    access: Callable[[Sequence[Affine], Sequence[Affine]], Sequence[Affine]] = lambda at, _: at


@dataclass(frozen=True)
class Iteration:
    """What the body of a generic sees."""

    point: Shape
    taps: Shape
    inputs: State
    outputs: State


def generic(
    inputs: Sequence[Input],
    outputs: Sequence[Tensor],
    body: Callable[[Iteration], State],
    reductions: int = 0,
) -> list[Tensor]:
    """Loop over the outputs in their memory order, then over `reductions` further dimensions."""
    order = outputs[0].order
    rank = len(order)
    loops = [ir.AffineDimExpr.get(loop) for loop in range(rank + reductions)]
    point = logical(loops[:rank], order)
    accesses = [physical(i.access(point, loops[rank:]), i.tensor.order) for i in inputs]
    accesses += [physical(point, output.order) for output in outputs]
    op = linalg.GenericOp(
        [output.value.type for output in outputs],
        [i.tensor.value for i in inputs],
        [output.value for output in outputs],
        [ir.AffineMap.get(len(loops), 0, access) for access in accesses],
        [linalg.IteratorType.parallel] * rank + [linalg.IteratorType.reduction] * reductions,
    )
    block = op.region.blocks.append(*(operand.type.element_type for operand in op.operands))
    with ir.InsertionPoint(block):
        counters = [linalg.IndexOp(loop).result for loop in range(len(loops))]
        sizes: list[Size] = [symbol(counter) for counter in counters]
        arguments = list(block.arguments)
        read, written = arguments[: len(inputs)], arguments[len(inputs) :]
        iteration = Iteration(
            tuple(logical(sizes[:rank], order)), tuple(sizes[rank:]), read, written
        )
        linalg.yield_(list(body(iteration)))
    for counter in counters:
        if next(iter(counter.uses), None) is None:
            counter.owner.erase()
    return [replace(out, value=result) for out, result in zip(outputs, op.results, strict=True)]


def tabulate(
    shape: Shape,
    order: Order,
    elements: Sequence[Element],
    body: Callable[[Iteration], State],
    inputs: Sequence[Input] = (),
) -> list[Tensor]:
    """An all-parallel generic into fresh tensors."""
    return generic(inputs, [Tensor.empty(shape, order, element) for element in elements], body)


def table(
    shape: Shape, element: Element, body: Callable[[Iteration], State], *inputs: Input
) -> Tensor:
    """`tabulate` for one tensor, in row-major order."""
    return tabulate(shape, row_major(shape), [element], body, inputs)[0]


def reduced(source: Tensor, combine: Callable[[ir.Value, ir.Value], ir.Value]) -> Tensor:
    """One i32, which starts as 0 and is combined with each element."""
    total = Tensor.filled((), (), constant(0, Element.I32))
    everywhere = Input(source, lambda _, loops: loops)
    loops = len(source.order)
    return generic([everywhere], [total], lambda at: [combine(*at.outputs, *at.inputs)], loops)[0]


def laid_out(tensor: Tensor, order: Sequence[int]) -> Tensor:
    if tensor.order == tuple(order):
        return tensor
    moved = replace(tensor, order=tuple(order)).blank()
    return generic([Input(tensor)], [moved], lambda at: at.inputs)[0]
