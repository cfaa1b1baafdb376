"""How a kernel is called. The generator, the JIT and IREE's dispatch all go through this file."""

from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from torch_mlir import ir
from torch_mlir.dialects import func

from ...ops.elements import Element
from ..arithmetic import type_of
from .memory import pointer_type

T = TypeVar("T")

KERNEL = "kernel"
# What a kernel returns.
SUCCEEDED = 0
INDEX_OUT_OF_RANGE = 1


class Buffers(NamedTuple, Generic[T]):
    """A kernel's tensors. It does not touch one that its pooling has no use for."""

    source: T
    # The indices of a scatter, or the samples of fractional windows.
    second_operand: T
    result: T
    result_indices: T


class Arguments(NamedTuple):
    """One call, which does share number `share` of the work's `shares` equal parts.

    `sizes` are the values of the problem's symbols, and `scratch` is memory that this call alone
    uses. The integers are i64, and the rest are pointers.
    """

    sizes: Sequence[ir.Value]
    buffers: Buffers[ir.Value]
    scratch: ir.Value
    share: ir.Value
    shares: ir.Value


def declare(symbols: int) -> tuple[func.FuncOp, Arguments]:
    """A kernel with an empty body, at the ambient insertion point, and its parameters."""
    integer, pointers = type_of(Element.I64), [pointer_type()] * (len(Buffers._fields) + 1)
    inputs = [*[integer] * symbols, *pointers, integer, integer]
    kernel = func.FuncOp(KERNEL, (inputs, [type_of(Element.I32)]), visibility="private")
    values = list(kernel.add_entry_block().arguments)
    # No buffer that is written overlaps another, which lets LLVM move loads across stores.
    separate = ir.DictAttr.get({"llvm.noalias": ir.UnitAttr.get()})
    kernel.arg_attrs = [ir.DictAttr.get() if kind == integer else separate for kind in inputs]
    *buffers, scratch, share, shares = values[symbols:]
    return kernel, Arguments(values[:symbols], Buffers(*buffers), scratch, share, shares)


def call(arguments: Arguments) -> ir.Value:
    """Call the kernel of the enclosing module, and return its status."""
    sizes, buffers, *others = arguments
    return func.CallOp([type_of(Element.I32)], KERNEL, [*sizes, *buffers, *others]).result
