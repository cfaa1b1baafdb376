"""Tensors addressed by logical dimension, whatever their order in memory."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass, replace
from typing import Any, TypeAlias, TypeVar

from numpy.typing import NDArray
from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from ...ops.elements import Element
from ...ops.sizes import Expr, Shape, Size, symbol
from ..arithmetic import type_of
from ..indexing import index, indices, let

T = TypeVar("T")

# For each dimension in memory, the logical dimension that it is.
Order: TypeAlias = tuple[int, ...]


def physical(logical: Sequence[T], order: Order) -> list[T]:
    return [logical[dimension] for dimension in order]


def logical(physical: Sequence[T], order: Order) -> list[T]:
    return [physical[order.index(dimension)] for dimension in range(len(order))]


def row_major(shape: Sized) -> Order:
    return tuple(range(len(shape)))


def channels_last(rank: int) -> Order:
    return (0, *range(2, rank), 1)


def _static(sizes: Sequence[Size | None]) -> list[int]:
    return [size if isinstance(size, int) else ir.ShapedType.get_dynamic_size() for size in sizes]


def _dynamic(sizes: Sequence[Size]) -> list[ir.Value]:
    return indices([size for size in sizes if isinstance(size, Expr)])


def tensor_type(shape: Sequence[Size | None], element: ir.Type) -> ir.Type:
    return ir.RankedTensorType.get(_static(shape), element)


@dataclass(frozen=True)
class Tensor:
    value: ir.Value
    shape: Shape
    order: Order

    @staticmethod
    def of(value: ir.Value) -> Tensor:
        """In the order in which it lies, with each dynamic size read from it here."""
        sizes = enumerate(value.type.shape)
        shape = tuple(s if s >= 0 else symbol(tensor.dim(value, index(n))) for n, s in sizes)
        return Tensor(value, shape, row_major(shape))

    @staticmethod
    def empty(shape: Shape, order: Order, element: Element | ir.Type) -> Tensor:
        sizes = physical(shape, order)
        dynamic = iter(_dynamic(sizes))
        mixed = [next(dynamic) if isinstance(size, Expr) else size for size in sizes]
        scalar = type_of(element) if isinstance(element, Element) else element
        return Tensor(tensor.empty(mixed, scalar), shape, order)

    @staticmethod
    def constant(values: NDArray[Any]) -> Tensor:
        """A flat array, which the module shares rather than copies."""
        kind = tensor_type(values.shape, type_of(Element(values.dtype.name)))
        bits = values.view(f"i{values.itemsize}")
        data = ir.DenseResourceElementsAttr.get_from_buffer(bits, "constant", kind)
        return Tensor(arith.constant(kind, data), values.shape, (0,))

    @staticmethod
    def filled(shape: Shape, order: Order, scalar: ir.Value) -> Tensor:
        empty = Tensor.empty(shape, order, scalar.type)
        fill = linalg.FillOp([empty.value.type], [scalar], [empty.value])
        linalg.fill_builtin_region(fill.operation)
        return replace(empty, value=fill.results[0])

    def _type(self, shape: Shape) -> ir.Type:
        return tensor_type(physical(shape, self.order), self.value.type.element_type)

    def at(self, point: Sequence[Size]) -> ir.Value:
        return tensor.extract(self.value, indices(physical(point, self.order)))

    def blank(self, element: Element | ir.Type | None = None) -> Tensor:
        """An empty tensor like this one."""
        return Tensor.empty(self.shape, self.order, element or self.value.type.element_type)

    def reshaped(self, shape: Shape, order: Order | None = None) -> Tensor:
        """The elements as they lie in memory, under another shape. IREE fuses nothing across it."""
        order = order or row_major(shape)
        sizes = physical(shape, order)
        listed = tensor.from_elements(tensor_type([len(sizes)], ir.IndexType.get()), indices(sizes))
        kind = tensor_type(sizes, self.value.type.element_type)
        return Tensor(tensor.reshape(kind, self.value, listed), shape, order)

    def unfused(self) -> Tensor:
        """The same elements, reshaped to have a leading 1."""
        if self.shape:
            return self.reshaped((1, *self.shape), (0, *(n + 1 for n in self.order)))
        # IREE cannot take the reshape of a scalar.
        kind = tensor_type([1], self.value.type.element_type)
        return Tensor(tensor.expand_shape(kind, self.value, [], [], [1]), (1,), (0,))

    def reader(self) -> Callable[[Sequence[Size]], ir.Value]:
        """Like `at`, but IREE cannot fuse the tensor's producer into the reader.

        IREE clones a widening producer into the dispatch that extracts from it. Under a loop it
        cannot fuse the two, and overflows the stack.
        """
        view = self.unfused()
        return lambda point: view.at((0, *point))

    def sliced(self, offsets: Shape, sizes: Shape, strides: Shape = (), drops: int = 0) -> Tensor:
        """The result lacks the first `drops` dimensions, which lie first and have the size 1."""
        if sizes == self.shape and not drops:
            return self
        part = Tensor(self.value, sizes[drops:], tuple(n - drops for n in self.order[drops:]))
        box = self._box(offsets, sizes, strides)
        return replace(part, value=tensor.extract_slice(part._type(part.shape), self.value, *box))

    def with_part(self, offsets: Shape, part: Tensor) -> Tensor:
        """The inverse of `sliced`. The value of `part` may lack leading dimensions of size 1."""
        box = self._box(offsets, part.shape)
        return replace(self, value=tensor.insert_slice(part.value, self.value, *box))

    def _box(self, offsets: Shape, sizes: Shape, strides: Shape = ()) -> list[Any]:
        lists = [physical(p, self.order) for p in (offsets, sizes, strides or (1,) * len(sizes))]
        return [*map(_dynamic, lists), *map(_static, lists)]

    def padded(self, before: Shape, after: Shape, scalar: ir.Value) -> Tensor:
        if all(pad == 0 for pad in before + after):
            return self
        shape = tuple(map(lambda *parts: sum(parts), self.shape, before, after))
        lists = [physical(before, self.order), physical(after, self.order)]
        widths = *map(_dynamic, lists), *map(_static, lists)
        pad = tensor.PadOp(self._type(shape), self.value, *widths)
        with ir.InsertionPoint(pad.region.blocks.append(*[ir.IndexType.get()] * len(shape))):
            tensor.yield_(scalar)
        return Tensor(pad.result, shape, self.order)

    def typed(self) -> Tensor:
        """The same tensor, with exactly those dimensions static that its shape knows."""
        return replace(self, value=cast(self.value, self._type(self.shape)))


def cast(value: ir.Value, target: ir.Type) -> ir.Value:
    return value if value.type == target else tensor.cast(target, value)


def concatenated(parts: Sequence[Tensor], axis: int) -> Tensor:
    """As one write of each. The last part has the sizes of the other axes, and the order."""
    sizes, offsets = list(parts[-1].shape), list[Size]([0] * len(parts[-1].shape))
    starts = [0, *itertools.accumulate((p.shape[axis] for p in parts), lambda a, b: let(a + b))]
    sizes[axis] = starts[-1]
    whole = replace(parts[-1], shape=tuple(sizes)).blank()
    for part, start in zip(parts, starts, strict=False):
        offsets[axis] = start
        whole = whole.with_part(tuple(offsets), part)
    return whole
