"""The kernel generator: a plan goes in, and a module with the kernel comes out."""

from collections.abc import Callable
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import func

from ...ops.elements import Element
from ...ops.sizes import minimum, substitute
from ...planner.kernels.channels_last import ChannelsLastPlan
from ...planner.kernels.gradient_fill import GradientFillPlan
from ...planner.kernels.line_buffer import LineBufferPlan
from ...planner.kernels.long_window import LongWindowPlan
from ...planner.kernels.plan import KernelPlan
from ...planner.kernels.row_cache import RowCachePlan
from ...planner.kernels.row_shuffle import RowShufflePlan
from ...planner.kernels.scalar import ScalarPlan
from ...planner.kernels.scatter import ScatterPlan
from ...planner.kernels.small_plane import SmallPlanePlan
from ..arithmetic import constant
from ..control import branch
from ..indexing import as_size, let
from . import (
    channels_last,
    convention,
    gradient_fill,
    line_buffer,
    long_window,
    row_cache,
    row_shuffle,
    scalar,
    scatter,
    small_plane,
)
from .invocation import Invocation
from .memory import Buffer

_EMITTERS: dict[type[KernelPlan], Callable[[Any, Invocation], None]] = {
    SmallPlanePlan: small_plane.emit,
    RowCachePlan: row_cache.emit,
    RowShufflePlan: row_shuffle.emit,
    LineBufferPlan: line_buffer.emit,
    LongWindowPlan: long_window.emit,
    GradientFillPlan: gradient_fill.emit,
    ChannelsLastPlan: channels_last.emit,
    ScatterPlan: scatter.emit,
    ScalarPlan: scalar.emit,
}


def generate(plan: KernelPlan) -> ir.Module:
    """Build the module in the ambient context. A client adds a function that calls the kernel."""
    module = ir.Module.create()
    with ir.InsertionPoint(module.body):
        kernel, arguments = convention.declare(plan.problem.symbols)
    with ir.InsertionPoint(kernel.entry_block):
        plan = substitute(plan, dict(enumerate(map(as_size, arguments.sizes))))
        status = Buffer.on_stack(1, Element.I32)
        status.store(constant(convention.SUCCEEDED, Element.I32))

        def emit(chosen: KernelPlan) -> None:
            _EMITTERS[type(chosen)](chosen, _invocation(chosen, arguments, status))

        if plan.fallback:
            applies, fallback = plan.fallback
            branch(applies, lambda: emit(plan), lambda: emit(fallback))
        else:
            emit(plan)
        func.ReturnOp([status.load()])
    return module


def _invocation(plan: KernelPlan, arguments: convention.Arguments, status: Buffer) -> Invocation:
    pooling, buffers = plan.problem.pooling, arguments.buffers
    share, shares = as_size(arguments.share), as_size(arguments.shares)
    each, spare = let(plan.work.units // shares), let(plan.work.units % shares)
    first, last = (let(number * each + minimum(number, spare)) for number in (share, share + 1))
    return Invocation(
        pooling,
        plan.problem.channels,
        plan.work,
        plan.load_plan,
        source=Buffer(buffers.source, pooling.element),
        second_operand=Buffer(
            buffers.second_operand, pooling.element if pooling.is_fractional else Element.I64
        ),
        results=list(
            map(Buffer, (buffers.result, buffers.result_indices), pooling.result_elements)
        ),
        scratch=arguments.scratch,
        status=status,
        first=first,
        last=last,
    )
