"""Raw buffers. Every op of the LLVM dialect that a kernel uses is built here.

IREE cannot parse an `alignment` attribute as torch-mlir's build of MLIR prints it. So alignment is
stated by types, and a printed module can go straight to `iree-compile`.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch_mlir import ir
from torch_mlir.dialects import arith, llvm

from ...ops.elements import Element
from ...ops.sizes import Condition, Size, ceil_div, minimum, symbol
from ..arithmetic import lanes_of, splat, type_of
from ..control import branch, repeat
from ..indexing import as_element, let, truth

_DYNAMIC_INDEX = -(2**31)
# Of the widest vectors, in bytes.
_ALIGNMENT = 64


def pointer_type() -> ir.Type:
    return llvm.PointerType.get()


def _unaligned(kind: ir.Type) -> ir.Type:
    """A packed struct round a vector, which may lie at any address."""
    return llvm.StructType.get_literal([kind], packed=True)


def call_intrinsic(name: str, result: ir.Type, *operands: ir.Value) -> ir.Value:
    return llvm.call_intrinsic(result, name, list(operands), [], [])


def rarely(usual: Condition) -> Condition:
    """The opposite of a condition that nearly always holds, marked so for LLVM's block layout."""
    return symbol(llvm.intr_expect(arith.xori(truth(usual), truth(True)), truth(False)))


@dataclass(frozen=True)
class Buffer:
    """Elements in memory. Offsets count elements."""

    pointer: ir.Value
    element: Element

    @staticmethod
    def on_stack(count: Size, element: Element) -> Buffer:
        """Not for use in a loop, since the memory is freed only when the function returns."""
        # A vector is aligned to its size.
        lines = as_element(ceil_div(count * element.bits // 8, _ALIGNMENT), Element.I64)
        return Buffer(llvm.alloca(pointer_type(), lines, type_of(Element.I8, _ALIGNMENT)), element)

    @staticmethod
    def at_address(address: ir.Value, element: Element) -> Buffer:
        return Buffer(llvm.inttoptr(pointer_type(), address), element)

    def __add__(self, offset: Size) -> Buffer:
        if offset == 0:
            return self
        steps = [as_element(offset, Element.I64)]
        flags = ir.IntegerAttr.get(type_of(Element.I32), 0)
        moved = llvm.getelementptr(
            pointer_type(), self.pointer, steps, [_DYNAMIC_INDEX], type_of(self.element), flags
        )
        return replace(self, pointer=moved)

    def load(self, lanes: int | None = None) -> ir.Value:
        kind = type_of(self.element, lanes)
        if lanes is None:
            return llvm.load(kind, self.pointer)
        return llvm.extractvalue(kind, llvm.load(_unaligned(kind), self.pointer), [0])

    def store(self, value: ir.Value) -> None:
        if lanes_of(value) is not None:
            value = llvm.insertvalue(llvm.mlir_poison(_unaligned(value.type)), value, [0])
        llvm.store(value, self.pointer)

    def copy_from(self, source: Buffer, count: Size) -> None:
        """For a few elements. This is a loop because code inside IREE cannot call `memcpy`."""
        repeat(0, count, lambda at: (self + at).store((source + at).load()))

    def fill(self, count: Size, scalar: ir.Value, widths: Sequence[int]) -> None:
        cover(count, widths, lambda at, lanes: (self + at).store(splat(scalar, lanes)))

    def prefetch(self) -> None:
        """A hint, which cannot fault."""
        llvm.intr_prefetch(self.pointer, rw=0, hint=3, cache=1)


def cover(count: Size, widths: Sequence[int], body: Callable[[Size, int | None], None]) -> None:
    """Cover `range(count)` with `body(start, lanes)`, the widest vectors first.

    The last of `widths` is that of a register. The last vector may go back over elements that are
    done, so doing an element twice must be harmless.
    """
    register = widths[-1]
    if isinstance(count, int):
        done = count - count % widths[0]
        repeat(0, done, lambda at: body(at, widths[0]), widths[0])
        while (rest := count - done) > 0:
            # See registers.py for why a vector longer than a register has a power of two of lanes.
            lanes = min(count, register) if rest < register else 1 << (rest.bit_length() - 1)
            body(min(done, count - lanes), lanes)
            done += lanes
        return

    def in_vectors() -> None:
        start: Size = 0
        for width in widths[:-1]:
            stop = let(count - count % width)
            repeat(start, stop, lambda at, lanes=width: body(at, lanes), width)  # type: ignore[misc]
            start = stop
        repeat(
            start, count, lambda at: body(let(minimum(at, count - register)), register), register
        )

    count = let(count)
    branch(count >= register, in_vectors, lambda: repeat(0, count, lambda at: body(at, None)))
