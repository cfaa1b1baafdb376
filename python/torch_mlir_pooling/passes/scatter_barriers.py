"""Keeping IREE from fusing a scatter with what computes its indices and updates.

Such a dispatch is not tiled, so IREE puts both on the stack, and refuses more than a few thousand.
"""

from torch_mlir import ir

from .job import Job
from .mlir.traversal import find_ops


def isolate_scatters(job: Job) -> None:
    if job.target.processor is None:
        return
    for scatter in find_ops(job.root, lambda op: op.name == "tm_tensor.scatter"):
        with scatter.context, ir.InsertionPoint(scatter), scatter.location:
            for position, value in enumerate(list(scatter.operands)[:2]):
                barrier = ir.Operation.create("util.optimization_barrier", [value.type], [value])
                scatter.operands[position] = barrier.result
