"""Keeping IREE from fusing an op that it cannot tile with what computes its operands.

It would put those on the stack, or in a GPU's shared memory, and refuse more than a few thousand.
A scatter might also add an update more than once.
"""

from torch_mlir import ir
from torch_mlir.dialects import tensor

from ..emitters.indexing import index
from .job import Job
from .mlir.traversal import find_ops


def isolate_untiled_ops(job: Job) -> None:
    if not job.target.is_iree:
        return
    for op in find_ops(job.root, lambda op: bool(_isolated_operands(op))):
        with op.context, ir.InsertionPoint(op), op.location:
            for position in _isolated_operands(op):
                op.operands[position] = _behind_a_barrier(op.operands[position])


def _isolated_operands(op: ir.Operation) -> tuple[int, ...]:
    """A scatter's updates and indices, and the dynamic mask that a check counts."""
    if op.name == "tm_tensor.scatter":
        return 0, 1
    if op.name != "linalg.generic" or len(op.operands) != 2 or len(op.results) != 1:
        return ()
    mask, count = (value.type for value in op.operands)
    is_count = isinstance(mask, ir.RankedTensorType) and count.rank == 0
    return (0,) if is_count and str(mask.element_type) == "i1" and not mask.has_static_shape else ()


def _behind_a_barrier(value: ir.Value) -> ir.Value:
    kind = value.type
    hidden = ir.Operation.create("util.optimization_barrier", [kind], [value]).result
    # The barrier hides the dynamic sizes too.
    sizes = [tensor.dim(value, index(n)) for n in range(kind.rank) if kind.is_dynamic_dim(n)]
    return ir.Operation.create("flow.tensor.tie_shape", [kind], [hidden, *sizes]).result
