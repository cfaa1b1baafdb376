"""Keeping IREE from fusing an op that it cannot tile with what computes its operands.

It would put those on the stack, or in a GPU's shared memory, and refuse more than a few thousand.
A scatter might also add an update more than once, and a slice make the compiler loop for ever.
"""

from torch_mlir import ir
from torch_mlir.dialects import tensor

from ..emitters.indexing import index
from .job import Job
from .mlir.torch_values import producer
from .mlir.traversal import find_ops

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


def isolate_untiled_ops(job: Job) -> None:
    if not job.target.is_iree:
        return
    for op in find_ops(job.root, lambda op: bool(_isolated_operands(op))):
        outermost = op.parent if op.parent.name == "linalg.generic" else op
        with op.context, ir.InsertionPoint(outermost), op.location:
            for position in _isolated_operands(op):
                op.operands[position] = _behind_a_barrier(op.operands[position])


def _isolated_operands(op: ir.Operation) -> tuple[int, ...]:
    """A scatter's updates and indices, what is sliced or gathered, and a check's mask."""
    if op.name == "tensor.extract_slice":
        return (0,) if _is_widened(op.operands[0]) else ()
    if op.name == "tensor.extract":
        return (0,) if op.parent.name == "linalg.generic" and _is_strided(op.operands[0]) else ()
    if op.name == "tm_tensor.scatter":
        return 0, 1
    if op.name != "linalg.generic" or len(op.operands) != 2 or len(op.results) != 1:
        return ()
    mask, count = (value.type for value in op.operands)
    is_count = isinstance(mask, ir.RankedTensorType) and count.rank == 0
    return (0,) if is_count and str(mask.element_type) == "i1" and not mask.has_static_shape else ()


def _is_widened(value: ir.Value) -> bool:
    """Whether pointwise ops make it of narrower elements. IREE copies them into each reader."""
    bits, pending, seen = _bits(value), [value], {value}
    while pending:
        op = producer(pending.pop())
        if op is None or not (op.name in _RESHAPES or _is_pointwise(op)):
            continue
        sources = op.operands[: 1 if op.name in _RESHAPES else len(op.operands) - len(op.results)]
        tensors = {v for v in sources if isinstance(v.type, ir.RankedTensorType)} - seen
        if any(1 < _bits(source) < bits for source in tensors):
            return True
        pending += tensors
        seen |= tensors
    return False


def _is_strided(value: ir.Value) -> bool:
    """IREE cannot translate a gather from a slice that skips elements."""
    while (op := producer(value)) and op.name in (*_RESHAPES, "tensor.extract_slice"):
        if op.name not in _RESHAPES and set(op.attributes["static_strides"]) != {1}:
            return True
        value = op.operands[0]
    return False


def _is_pointwise(op: ir.Operation) -> bool:
    return op.name == "linalg.generic" and "reduction" not in str(op.attributes["iterator_types"])


def _bits(value: ir.Value) -> int:
    return int(getattr(value.type.element_type, "width", 64))


def _behind_a_barrier(value: ir.Value) -> ir.Value:
    kind = value.type
    hidden = ir.Operation.create("util.optimization_barrier", [kind], [value]).result
    # The barrier hides the dynamic sizes too.
    sizes = [tensor.dim(value, index(n)) for n in range(kind.rank) if kind.is_dynamic_dim(n)]
    return ir.Operation.create("flow.tensor.tie_shape", [kind], [hidden, *sizes]).result
