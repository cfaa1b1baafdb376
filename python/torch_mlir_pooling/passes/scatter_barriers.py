"""Keeping IREE from fusing a scatter with what computes its indices and updates.

Such a dispatch is not tiled, so IREE puts both on the stack, and refuses more than a few thousand.
It may also add an update more than once.
"""

from torch_mlir import ir
from torch_mlir.dialects import tensor

from ..emitters.indexing import index
from .job import Job
from .mlir.traversal import find_ops


def isolate_scatters(job: Job) -> None:
    if job.target.processor is None:
        return
    for scatter in find_ops(job.root, lambda op: op.name == "tm_tensor.scatter"):
        with scatter.context, ir.InsertionPoint(scatter), scatter.location:
            for position, value in enumerate(list(scatter.operands)[:2]):
                scatter.operands[position] = _behind_a_barrier(value)


def _behind_a_barrier(value: ir.Value) -> ir.Value:
    kind = value.type
    hidden = ir.Operation.create("util.optimization_barrier", [kind], [value]).result
    # The barrier hides the dynamic sizes too.
    sizes = [tensor.dim(value, index(n)) for n in range(kind.rank) if kind.is_dynamic_dim(n)]
    return ir.Operation.create("flow.tensor.tie_shape", [kind], [hidden, *sizes]).result
