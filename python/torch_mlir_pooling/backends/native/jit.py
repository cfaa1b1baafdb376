"""Compiling a problem to machine code, once."""

import ctypes
import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from torch_mlir import ir
from torch_mlir.execution_engine import ExecutionEngine

from ...description.pooling import Scatter
from ...description.sizes import product, substitute
from ...emitters.kernels.kernel import ENTRY, emit_kernel
from ...emitters.reducers import reducer_for
from ...planner.kernels import choice as planner
from ...planner.kernels.problem import Problem
from ...targets.processors import host_vector_bits
from ...toolchain.context import new_context
from ...toolchain.pipeline import run_passes
from .. import runtime

# Waking a thread takes about as long as pooling this many elements.
_ELEMENTS_PER_THREAD = 16384

_TO_LLVM = (
    "func.func(arith-expand{include-bf16}),convert-scf-to-cf,convert-vector-to-llvm,"
    "convert-math-to-llvm,convert-to-llvm,reconcile-unrealized-casts"
)


@dataclass(frozen=True)
class Kernel:
    problem: Problem
    plan: planner.Plan
    engine: ExecutionEngine
    address: int

    def bind(self, sizes: Sequence[Any]) -> runtime.Launch:
        """A launch for these values of the problem's symbols."""
        values = dict(enumerate(sizes))
        problem = substitute(self.problem, values)
        pooling = problem.pooling
        units = pooling.batch[0] * substitute(self.plan.units_per_plane, values)
        results = product(pooling.result_shape) * problem.channels
        elements = product(pooling.source_shape) * problem.channels + results
        assert isinstance(units, int) and isinstance(elements, int)
        if 0 in pooling.result_shape or problem.channels == 0:
            units = 0
        threads = min(units, elements // _ELEMENTS_PER_THREAD)
        array = (ctypes.c_int64 * len(sizes))(*sizes)
        written = (results * element.bits // 8 for element in pooling.result_elements)
        return runtime.Launch(
            self.address, array, units, threads, self.plan.scratch_bytes, *written
        )


_kernels: dict[tuple[Problem, int, str | None], Kernel] = {}
_lock = threading.Lock()
_context = functools.cache(new_context)


def plan_for(problem: Problem, strategy: str | None) -> planner.Plan:
    pooling = problem.pooling
    is_scatter = isinstance(pooling.operation, Scatter)
    accumulator = pooling.element.widened if is_scatter else reducer_for(pooling).accumulators[0]
    return planner.plan(problem, accumulator, host_vector_bits(), strategy)


def kernel_for(problem: Problem, symbols: int, strategy: str | None = None) -> Kernel:
    key = (problem, host_vector_bits(), strategy)
    with _lock:
        if key not in _kernels:
            _kernels[key] = _compile(problem, plan_for(problem, strategy), symbols)
        return _kernels[key]


def _compile(problem: Problem, plan: planner.Plan, symbols: int) -> Kernel:
    with _context(), ir.Location.unknown():
        module = emit_kernel(problem, plan, symbols)
        run_passes(module, _TO_LLVM, "lowering a native kernel")
    return Kernel(problem, plan, *runtime.jit(module, ENTRY))
