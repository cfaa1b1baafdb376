"""What attention reads: stacks of matrices, each as a view of the furthest tensor behind it."""

import math
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any

from torch_mlir import ir

from ...emitters.linalg.tensors import channels_last, logical, physical, row_major
from ...errors import UnsupportedPoolingError
from ...ops.attention import Stack
from ...ops.elements import Element
from ...ops.epilogue import REALS, Operand, Scale, Spread, Term
from ...ops.frontends.steps import require
from ...ops.sizes import Shape, Size, equal, select
from ...ops.strided import Strided
from ..groups import OrderedTensor
from ..mlir.torch_values import declared, name_of, producer, shapes_agree
from .arguments import plain_argument, stem_of, widens
from .chains import LONGEST
from .terms import IrTerms
from .triangles import triangle
from .views import is_view, reshaped, sizes_of, viewed

# The ONNX importer's broadcast of sizes that only run time knows, which strides can do instead.
_STRETCH = "onnx.Stretch"
# The kernel reads a truth value as a byte.
_MASK_ELEMENTS: dict[object, Element] = {"i1": Element.I8, **{real: real for real in REALS}}


_MOST_MASKS = 4
# Stands for a mask that has one value up to its diagonal, and another beyond.
TRIANGLE = Operand(-1, Spread.ELEMENTS)


@dataclass
class Sources:
    """`tensors` are those that were read, with their dimensions numbered as they lie in memory."""

    carried: Container[ir.Value]
    unfoldable: Container[ir.Operation]
    tensors: list[OrderedTensor] = field(default_factory=list)
    ops: list[ir.Operation] = field(default_factory=list)

    def read(
        self, value: ir.Value, takes_scales: bool = False, is_mask: bool = False
    ) -> tuple[Stack, float]:
        """A view, and the factor that it lacks. The rows of a mask must lie together."""
        require(declared(value)[1] in (_MASK_ELEMENTS if is_mask else REALS))
        if (op := producer(value)) and name_of(op) == _STRETCH:
            value, self.ops = op.operands[0], [*self.ops, op]
        trail = [value]
        while len(trail) < LONGEST and (op := producer(trail[-1])) and op not in self.unfoldable:
            if not (is_view(op) or widens(op) or (takes_scales and _factor(op) is not None)):
                break
            trail.append(op.operands[0])
        for count in range(len(trail), 0, -1):
            found = self._view(trail[:count], is_mask)
            if found and (not is_mask or not found[1].dimensions or found[1].last_stride in (0, 1)):
                break
        require(found and (is_mask or len(found[1].dimensions) > 1))
        assert found
        ops = [moved.owner.operation for moved in trail[: count - 1]]
        self.tensors.append(found[0])
        self.ops += ops
        factors = [factor for factor in map(_factor, ops) if factor is not None]
        return Stack(found[1], _MASK_ELEMENTS[declared(found[0].value)[1]]), math.prod(factors)

    def _view(self, trail: list[ir.Value], is_mask: bool) -> tuple[OrderedTensor, Strided] | None:
        """The first of the values as a view of the last."""
        if (shape := sizes_of(base := trail[-1])) is None or 0 in shape:
            return None
        is_last = base in self.carried and not is_mask
        order = channels_last(len(shape)) if is_last else row_major(shape)
        places = tuple(logical(range(len(shape)), order))
        view: Strided | None = Strided.dense(physical(shape, order)).permuted(places)
        for value in trail[-2::-1]:
            view = viewed(view, value) if view and is_view(producer(value)) else view
        return None if view is None else (OrderedTensor(base, places), view)


def _factor(op: ir.Operation) -> float | None:
    """The number by which an op multiplies its first operand, if that is all it does."""
    stem = stem_of(op).lower()
    if stem not in ("mul", "div") or len(op.operands) != 2:
        return None
    number = plain_argument(op.operands[1])
    if declared(op.operands[0]) != declared(op.result) or not isinstance(number, int | float):
        return None
    return (number if stem == "mul" else 1 / number) if number and math.isfinite(number) else None


def broadcast_shape(left: Shape, right: Shape) -> Shape:
    def either(one: Size, other: Size) -> Size:
        return other if isinstance(other, int) and other != 1 else select(equal(one, 1), other, one)

    rank = max(len(left), len(right))
    return tuple(map(either, *((1,) * (rank - len(side)) + side for side in (left, right))))


@dataclass
class ScoreTerms(IrTerms):
    """For scores, whose last two dimensions are the queries and the keys.

    `shapes` are those that they had before each reshape, and each of `masks` has the number of the
    shape that it is broadcast to. With `triangles`, such a mask is not read, but kept there.
    """

    sources: Sources = field(kw_only=True)
    triangles: list[tuple[float, float]] | None = None
    masks: list[tuple[Stack, int]] = field(default_factory=list)
    shapes: list[Shape] = field(default_factory=list)
    is_stretched: bool = False

    def move(self, op: ir.Operation) -> bool:
        if name_of(op) == _STRETCH:
            self.is_stretched = not self.shapes
            return self.is_stretched
        shape = reshaped(op, self.shape)
        if shape is None or shape[-2:] != self.shape[-2:]:
            return False
        self.shapes.append(self.shape)
        self._take_shape(shape)
        self.order = row_major(shape)
        return True

    def meet(self, shape: Shape) -> None:
        """Take the shape that an op gives the scores, whose other operand has this one."""
        require(len(shape) <= len(self.shape))
        if self.is_stretched and not self.shapes:
            self.shape = broadcast_shape(self.shape, shape)

    def term(self, value: Any, negated: bool = False) -> Term:
        if not isinstance(value, ir.Value):
            return super().term(value, negated)
        require(self.takes_tensors and len(self.masks) < _MOST_MASKS)
        if self.triangles is not None and not negated and (sides := triangle(value)):
            sizes = (sizes_of(value) or ())[-2:]
            require(shapes_agree(sizes, self.shape[-2:]))
            self.rules.same_shape("its causal mask", sizes, self.shape[-2:])
            self.triangles.append(sides)
            return TRIANGLE
        stack = self.sources.read(value, is_mask=True)[0]
        self.meet(stack.view.shape)
        self.masks.append((stack, len(self.shapes)))
        steps = (Scale(-1.0),) * negated
        return Operand(len(self.masks) - 1, Spread.ELEMENTS, stack.element, steps)

    def of_channels(self, values: Any) -> Term:
        raise UnsupportedPoolingError("scores have no channels")
