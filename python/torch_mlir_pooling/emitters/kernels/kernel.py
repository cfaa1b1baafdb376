"""A module whose function `kernel` is what the runtime's `PoolingLaunch` calls."""

from collections.abc import Callable
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import func

from ...description.elements import Element
from ...description.pooling import Scatter
from ...description.sizes import Size, substitute
from ...planner.kernels.choice import Plan
from ...planner.kernels.problem import Problem
from ..arithmetic import type_of
from ..indexing import as_element, as_size
from . import bands, channels, fills, lines, planes, rows, scalar, scatter, spans
from .frame import Frame
from .memory import Buffer, pointer_type

ENTRY = "kernel"

_EMITTERS: dict[str, Callable[[Frame], None]] = {
    "planes": planes.emit,
    "bands": bands.emit,
    "rows": rows.emit,
    "lines": lines.emit,
    "spans": spans.emit,
    "fills": fills.emit,
    "channels": channels.emit,
    "scatter": scatter.emit,
    "scalar": scalar.emit,
}


def emit_kernel(problem: Problem, plan: Plan, symbols: int) -> ir.Module:
    """Build the module in the ambient context. `symbols` is the number of sizes that it reads."""
    module = ir.Module.create()
    signature = ir.FunctionType.get([pointer_type()] * 7 + [type_of(Element.I64)] * 2, [])
    is_scatter = isinstance(problem.pooling.operation, Scatter)

    def define(name: str, kernel: str, fallback: func.FuncOp | None) -> func.FuncOp:
        with ir.InsertionPoint(module.body):
            function = func.FuncOp(name, signature)
        with ir.InsertionPoint(function.add_entry_block()):
            *pointers, first, last = function.arguments
            sizes, source, companion, result, indices, scratch, status = pointers
            values = {n: as_size((Buffer(sizes, Element.I64) + n).load()) for n in range(symbols)}
            bound = substitute(problem, values)
            pooling = bound.pooling

            def call_scalar(start: Size, stop: Size) -> None:
                func.CallOp(
                    fallback, [*pointers, *(as_element(n, Element.I64) for n in (start, stop))]
                )

            frame = Frame(
                pooling,
                bound.channels,
                replace(plan, grid=substitute(plan.grid, values)),
                Buffer(source, pooling.element),
                Buffer(companion, Element.I64 if is_scatter else pooling.element),
                list(map(Buffer, (result, indices), pooling.result_elements)),
                scratch,
                Buffer(status, Element.I32),
                as_size(first),
                as_size(last),
                call_scalar,
            )
            _EMITTERS[kernel](frame)
            func.ReturnOp([])
        return function

    fallback = None
    if plan.kernel not in ("scalar", "scatter"):
        fallback = define("scalar", "scalar", None)
        # Inlined, it would take registers from the fast path.
        hints = [ir.StringAttr.get(hint) for hint in ("noinline", "cold")]
        fallback.attributes["llvm.passthrough"] = ir.ArrayAttr.get(hints)
    define(ENTRY, plan.kernel, fallback)
    return module
