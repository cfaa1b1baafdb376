"""Compiling a problem's kernel to machine code for this machine."""

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import func
from torch_mlir.execution_engine import ExecutionEngine

from ...emitters.arithmetic import type_of
from ...emitters.kernels import convention
from ...emitters.kernels.generator import generate
from ...emitters.kernels.memory import Buffer, pointer_type
from ...ops.elements import Element
from ...ops.sizes import product, substitute
from ...passes.mlir.context import new_context
from ...passes.mlir.stock_passes import run_passes
from ...planner.kernels.choice import plan_kernel
from ...planner.kernels.plan import KernelPlan
from ...planner.kernels.problem import Problem
from ...planner.targets.kernel_tuning import KernelTuning
from ...planner.targets.processors import host_vector_bits
from .. import runtime
from ..calling.writes import ForkSafeLock

# Each takes nearly a megabyte. One that is forgotten lives on while a launch is bound to it.
REMEMBERED_KERNELS = 128

_TASK = "task"
_TO_LLVM = (
    "func.func(arith-expand{include-bf16}),convert-scf-to-cf,convert-vector-to-llvm,"
    "convert-math-to-llvm,convert-to-llvm,reconcile-unrealized-casts"
)
_lock = ForkSafeLock()


@dataclass(frozen=True)
class Kernel:
    plan: KernelPlan
    engine: ExecutionEngine
    address: int

    def bind(self, sizes: Sequence[Any]) -> runtime.Launch:
        """A launch for these values of the problem's symbols."""
        needs = self.plan.problem, self.plan.useful_shares, self.plan.scratch_bytes
        problem, shares, scratch_bytes = substitute(needs, dict(enumerate(sizes)))
        results: Any = product(problem.pooling.result_shape) * problem.channels
        written = [0] * len(self.plan.operands)
        written += [results * element.bits // 8 for element in self.plan.results]
        buffers = len(written), _integers(written)
        launch = runtime.Launch(self.address, _integers(sizes), shares, scratch_bytes, *buffers)
        launch.owner = self
        return launch


def _integers(values: Sequence[int]) -> Any:
    return (ctypes.c_int64 * len(values))(*values)


def kernel_for(problem: Problem, strategy: str | None = None) -> Kernel:
    with _lock:
        return _compile(problem, KernelTuning(host_vector_bits()), strategy)


@functools.lru_cache(REMEMBERED_KERNELS)
def _compile(problem: Problem, tuning: KernelTuning, strategy: str | None) -> Kernel:
    plan = plan_kernel(problem, tuning, strategy)
    # A context never frees a type or a constant, so each kernel has its own.
    with new_context(), ir.Location.unknown():
        module = generate(plan)
        with ir.InsertionPoint(module.body):
            _emit_task(problem.symbols, convention.buffer_count(plan))
        run_passes(module, _TO_LLVM, "lowering a native kernel")
    return Kernel(plan, *runtime.jit(module, _TASK))


def _emit_task(symbols: int, count: int) -> None:
    """The function that the C runtime calls. It reads the kernel's arguments out of two arrays."""
    integer = type_of(Element.I64)
    task = func.FuncOp(_TASK, ([pointer_type()] * 3 + [integer] * 2, [type_of(Element.I32)]))
    with ir.InsertionPoint(task.add_entry_block()):
        size_array, buffer_array, scratch, share, shares = task.arguments
        sizes = [(Buffer(size_array, Element.I64) + n).load() for n in range(symbols)]
        addresses = ((Buffer(buffer_array, Element.I64) + n).load() for n in range(count))
        buffers = [Buffer.at_address(address, Element.I8).pointer for address in addresses]
        arguments = convention.Arguments(sizes, buffers, scratch, share, shares)
        func.ReturnOp([convention.call(arguments)])
