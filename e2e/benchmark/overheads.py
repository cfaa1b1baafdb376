"""The fixed costs: of a native call, of compiling a kernel, and of the pass."""

import statistics
import time

import torch

import torch_mlir_pooling
from torch_mlir_pooling import fx
from torch_mlir_pooling.backends.native.graph import replace_pooling
from torch_mlir_pooling.model_import.exported import FlatProgram
from torch_mlir_pooling.model_import.fx_graphs import pooling_name

from .. import cases
from .timing import THREADS, microseconds

# The pass is timed on a module of this many copies of a row.
_COPIES = 5


def _seconds(function, *arguments) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def measure(rows: list[cases.Case]) -> dict[str, str]:
    torch.set_num_threads(THREADS)
    tiny = cases.Case("max_pool2d", [1, 1, 4, 4], [[2, 2]])
    (x,) = cases.inputs(tiny)
    compiled = cases.compile_case(tiny, (x,), "native")
    torch_mlir_pooling.lower_pooling(fx.export_and_import(cases.Forward(tiny), x))
    kernels, passes = [], []
    for case in rows:
        tensors = cases.inputs(case)
        program = torch.export.export(cases.module(case, tensors), tensors)
        flat = FlatProgram(program).module
        ops = sum(bool(pooling_name(node.target)) for node in flat.graph.nodes)
        copies = cases.Together([cases.module(case, tensors)] * _COPIES)
        module = fx.export_and_import(copies, *(cases.inputs(case) for _ in range(_COPIES)))
        passes.append(_seconds(torch_mlir_pooling.lower_pooling, module) / (ops * _COPIES))
        kernels.append(_seconds(replace_pooling, flat, True) / ops)
    return {
        "a native call on 16 elements": f"{microseconds(lambda: compiled(x)):.1f} us",
        "compiling a kernel, slowest row": f"{max(kernels):.2f} s",
        "the pass for one op, median row": f"{statistics.median(passes) * 1e3:.1f} ms",
        "the pass for one op, slowest row": f"{max(passes) * 1e3:.1f} ms",
    }
