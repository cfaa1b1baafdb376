"""How a kernel is called. The generator, the JIT and IREE's dispatch all go through this file."""

from collections.abc import Sequence
from typing import NamedTuple

from torch_mlir import ir
from torch_mlir.dialects import func

from ...ops.elements import Element
from ...ops.sizes import Size, minimum, symbols_in
from ...planner.dispatch import Kernel
from ..arithmetic import type_of
from ..indexing import as_size, let
from .memory import pointer_type

KERNEL = "kernel"
# What a kernel returns.
SUCCEEDED = 0
INDEX_OUT_OF_RANGE = 1


class Arguments(NamedTuple):
    """One call, which does share number `share` of the work's `shares` equal parts.

    `sizes` are the values of the plan's symbols, `buffers` its operands and then its results, and
    `scratch` is memory that this call alone uses. The integers are i64, and the rest are pointers.
    """

    sizes: Sequence[ir.Value]
    buffers: Sequence[ir.Value]
    scratch: ir.Value
    share: ir.Value
    shares: ir.Value

    def units(self, total: Size) -> tuple[Size, Size]:
        """The range of the work's units that this call does."""
        share, shares = as_size(self.share), as_size(self.shares)
        each, spare = let(total // shares), let(total % shares)
        first, last = (let(n * each + minimum(n, spare)) for n in (share, share + 1))
        return first, last


def buffer_count(plan: Kernel) -> int:
    return len(plan.operands) + len(plan.results)


def declare(plan: Kernel) -> tuple[func.FuncOp, Arguments]:
    """A kernel with an empty body, at the ambient insertion point, and its parameters."""
    integer, pointers = type_of(Element.I64), [pointer_type()] * (buffer_count(plan) + 1)
    symbols = len(symbols_in(plan))
    inputs = [*[integer] * symbols, *pointers, integer, integer]
    kernel = func.FuncOp(KERNEL, (inputs, [type_of(Element.I32)]), visibility="private")
    values = list(kernel.add_entry_block().arguments)
    # No buffer that is written overlaps another, which lets LLVM move loads across stores.
    separate = ir.DictAttr.get({"llvm.noalias": ir.UnitAttr.get()})
    kernel.arg_attrs = [ir.DictAttr.get() if kind == integer else separate for kind in inputs]
    *buffers, scratch, share, shares = values[symbols:]
    return kernel, Arguments(values[:symbols], buffers, scratch, share, shares)


def call(arguments: Arguments) -> ir.Value:
    """Call the kernel of the enclosing module, and return its status."""
    sizes, buffers, *others = arguments
    return func.CallOp([type_of(Element.I32)], KERNEL, [*sizes, *buffers, *others]).result
