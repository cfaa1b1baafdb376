"""Raw buffers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch_mlir import ir
from torch_mlir.dialects import llvm

from ...description.elements import Element
from ...description.sizes import Size
from ..arithmetic import constant, lanes_of, splat, type_of
from ..control import repeat
from ..indexing import as_element, let

_DYNAMIC_INDEX = -(2**31)


def pointer_type() -> ir.Type:
    return llvm.PointerType.get()


@dataclass(frozen=True)
class Buffer:
    """Elements in memory. Offsets count elements."""

    pointer: ir.Value
    element: Element

    @staticmethod
    def on_stack(count: int, element: Element) -> Buffer:
        size = constant(count, Element.I64)
        return Buffer(llvm.alloca(pointer_type(), size, type_of(element), alignment=64), element)

    def __add__(self, offset: Size) -> Buffer:
        if offset == 0:
            return self
        steps = [as_element(offset, Element.I64)]
        flags = ir.IntegerAttr.get(type_of(Element.I32), 0)
        moved = llvm.getelementptr(
            pointer_type(), self.pointer, steps, [_DYNAMIC_INDEX], type_of(self.element), flags
        )
        return replace(self, pointer=moved)

    @property
    def width(self) -> int:
        return self.element.bits // 8

    def load(self, lanes: int | None = None) -> ir.Value:
        return llvm.load(type_of(self.element, lanes), self.pointer, alignment=self.width)

    def store(self, value: ir.Value) -> None:
        llvm.store(value, self.pointer, alignment=self.width)

    def copy_from(self, source: Buffer, count: Size) -> None:
        llvm.intr_memcpy(
            self.pointer, source.pointer, as_element(count * self.width, Element.I64), False
        )

    def clear(self, count: Size) -> None:
        size = as_element(count * self.width, Element.I64)
        llvm.intr_memset(self.pointer, constant(0, Element.I8), size, False)

    def fill(self, count: Size, scalar: ir.Value, lanes: int) -> None:
        assert lanes_of(scalar) is None
        strips(count, (lanes,), lambda at, width: (self + at).store(splat(scalar, width)))

    def prefetch(self) -> None:
        """A hint, which cannot fault."""
        llvm.intr_prefetch(self.pointer, rw=0, hint=3, cache=1)


def strips(count: Size, widths: Sequence[int], body: Callable[[Size, int | None], None]) -> None:
    """Cover `range(count)` exactly, with `body(start, lanes)`: the widest vectors first.

    The last of `widths` is that of a register.
    """
    if isinstance(count, int):
        done = count - count % widths[0]
        repeat(0, done, lambda at: body(at, widths[0]), widths[0])
        while rest := count - done:
            # See bank.py for why a vector longer than a register has a power of two of lanes.
            lanes = rest if rest < widths[-1] else 1 << (rest.bit_length() - 1)
            body(done, lanes)
            done += lanes
        return
    start: Size = 0
    for width in (*widths, None):
        stop = let(count - count % (width or 1))
        repeat(start, stop, lambda at, lanes=width: body(at, lanes), width or 1)  # type: ignore[misc]
        start = stop
