"""What the body of every GPU kernel starts from. IREE's and the GPU's ops are built by name."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import func, memref, scf

from ...ops.elements import Element
from ...ops.sizes import (
    Shape,
    Size,
    ceil_div,
    equal,
    maximum,
    minimum,
    product,
    provably,
    substitute,
    symbol,
    symbols_in,
)
from ...planner.dispatch import GridKernel
from ..arithmetic import type_of
from ..control import branch
from ..indexing import counting_in_32_bits, index, let
from ..iree.workgroups import workgroup
from .memory import View

# Vulkan promises no more workgroups than this along one dimension.
_LONGEST_SIDE = 65535
# All that IREE need do is to give each thread one trip of the `scf.forall`. That stands in for
# `gpu.thread_id`, whose attribute the two builds of MLIR spell differently.
_PIPELINE = '#iree_codegen.pass_pipeline<"iree-codegen-gpu-distribute">'


@dataclass(frozen=True)
class Thread:
    """One thread, seen from inside. `buffers` are the kernel's operands and then its results."""

    group: Size
    number: Size
    buffers: Sequence[View]
    # Given a name, a number of words and their element, the workgroup's own memory of that name.
    shared: Callable[[str, int, Element], View]

    @property
    def in_grid(self) -> Size:
        return self.group * GridKernel.threads + self.number

    def at_own_point(self, grid: Shape, body: Callable[[Shape], None]) -> None:
        """The threads take a point each, in row-major order. The last few may have none."""
        number, points = let(self.in_grid), let(product(grid))
        has_point = points % GridKernel.threads == 0 or number < points
        branch(has_point, lambda: body(coordinates(number, grid)))


def coordinates(number: Size, shape: Sequence[Size]) -> Shape:
    """Of a point that is known to lie within the shape, so that leading ones cost nothing."""
    ones = sum(1 for _ in itertools.takewhile(lambda extent: extent == 1, shape))
    found: list[Size] = []
    for extent in reversed(shape[ones + 1 :]):
        extent = let(extent)
        found, number = [let(number % extent), *found], let(number // extent)
    return (*[0] * ones, *[let(number)] * (ones < len(shape)), *found)


def barrier() -> None:
    """Wait for the workgroup's other threads, and see what they wrote to its memory."""
    ir.Operation.create("gpu.barrier")


def sides_of(workgroups: Size) -> Shape:
    """A rectangle that holds so many workgroups, and a few spare ones."""
    rows = maximum(ceil_div(workgroups, _LONGEST_SIDE), 1)
    return maximum(ceil_div(workgroups, rows), 1), rows


def define(kernel: GridKernel, body: Callable[[GridKernel, Thread], None]) -> None:
    """The function that each thread runs. It takes the sizes of `dispatch_grid`, then bindings."""
    elements, numbers = (*kernel.operands, *kernel.results), len(symbols_in(kernel)) + 2
    inputs = [ir.IndexType.get()] * numbers + [ir.Type.parse("!stream.binding")] * len(elements)
    entry = func.FuncOp("kernel", (inputs, []))
    entry.attributes["translation_info"] = ir.Attribute.parse(
        f"#iree_codegen.translation_info<pipeline = {_PIPELINE} "
        f"workgroup_size = [{kernel.threads}, 1, 1]>"
    )
    with ir.InsertionPoint(entry.add_entry_block()):
        *sizes, workgroups, is_narrow = map(symbol, list(entry.arguments)[:numbers])
        kernel = substitute(kernel, dict(enumerate(sizes)))
        memory = _Memory()
        buffers = list(map(memory.bound, list(entry.arguments)[numbers:], elements))
        mapping = ir.Attribute.parse("[#gpu.thread<x>]")
        threads = scf.ForallOp([0], [kernel.threads], [1], mapping=mapping)
        func.ReturnOp([])
    with ir.InsertionPoint(threads.body):
        known, fits = kernel.useful_shares, kernel.is_narrow
        count = known if isinstance(known, int) else workgroups
        number = symbol(threads.induction_variables[0])

        def run() -> None:
            group = workgroup("id")
            if not provably(count <= _LONGEST_SIDE):
                group = let(workgroup("id", 1) * workgroup("count") + group)
            # The bound lets the compiler divide by a constant with a shorter product.
            thread = Thread(let(minimum(group, count - 1)), number, buffers, memory.shared)
            is_full = isinstance(count, int) and product(sides_of(count)) == count
            branch(is_full or group < count, lambda: body(kernel, thread))

        if not isinstance(fits, bool):
            fits = not kernel.may_widen or equal(is_narrow, 1)
        branch(fits, counting_in_32_bits()(run), run)
        scf.InParallelOp()


class _Memory:
    """Makes each memref at the start of the function, once the kernel says how wide a word is."""

    def __init__(self) -> None:
        # IREE may pack a tensor into a larger buffer, so a binding's memref has an offset. For
        # Vulkan it cannot compile such a memref if it sees that the offset is zero.
        zero = index(0)
        self._zero = ir.Operation.create("util.optimization_barrier", [zero.type], [zero]).result
        self._start = ir.InsertionPoint(index(0).owner)
        self._shared: dict[str, View] = {}

    def bound(self, binding: ir.Value, element: Element) -> View:
        def words(word: ir.Type) -> ir.Value:
            layout = ir.StridedLayoutAttr.get(ir.ShapedType.get_dynamic_stride_or_offset(), [1])
            kind = ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], word, layout)
            # Nothing reads the memref's length.
            operands = [binding, self._zero, self._zero]
            return ir.Operation.create("stream.binding.subspan", [kind], operands).result

        return self._view(words, element)

    def shared(self, name: str, count: int, element: Element) -> View:
        def words(word: ir.Type) -> ir.Value:
            space = ir.Attribute.parse("#gpu.address_space<workgroup>")
            return memref.alloc(ir.MemRefType.get([count], word, memory_space=space), [], [])

        return self._shared.setdefault(name, self._view(words, element))

    def _view(self, words: Callable[[ir.Type], ir.Value], element: Element) -> View:
        @functools.cache
        def made(lanes: int | None) -> ir.Value:
            with self._start:
                return words(type_of(element, lanes))

        return View(made)
