"""Keeping IREE from the fusions that it gets wrong, by barriers that it cannot see through."""

import itertools
from collections.abc import Callable
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import tensor

from ..emitters.indexing import index, truth
from ..emitters.linalg.tensors import Tensor
from ..ops.sizes import symbol
from .job import Job
from .mlir.torch_values import producer
from .mlir.traversal import find_ops
from .portable_barriers import BARRIER, TIE, can_call_from, own_copy, spell_portably

_RESHAPES = ("tensor.collapse_shape", "tensor.expand_shape")


def isolate_untiled_ops(job: Job) -> None:
    """A portable model may go to IREE too, so it gets the barriers that avoid a wrong result."""
    is_iree = job.target.is_iree
    portable = ("tm_tensor.", *["scf."] * job.has_control_flow) if job.legalizes else ()
    for name, barrier in (row for row in BARRIERS if is_iree or row[0].startswith(portable)):
        for op in find_ops(job.root, lambda op, name=name: op.name == name):  # type: ignore[misc]
            if is_iree or can_call_from(op):
                outermost = op.parent if op.parent.name == "linalg.generic" else op
                with op.context, ir.InsertionPoint(outermost), op.location:
                    barrier(op)
    if not is_iree:
        spell_portably(job.module)


def _before_a_slice(op: ir.Operation) -> None:
    """IREE's compiler loops for ever on a widened tensor that is read beside its own slice."""
    if _is_widened(op.operands[0]):
        _isolate(op, 0)


def _before_a_gather(op: ir.Operation) -> None:
    """IREE cannot translate a gather from a slice that skips elements."""
    if op.parent.name == "linalg.generic" and _is_strided(op.operands[0]):
        _isolate(op, 0)


def _before_a_scatter(op: ir.Operation) -> None:
    """IREE puts a scatter's fused operands on the stack, and may add an update more than once."""
    _isolate(op, 0)
    _isolate(op, 1)


def _before_a_count(op: ir.Operation) -> None:
    """IREE puts a dynamic mask that is summed on the stack, or in a GPU's shared memory."""
    if len(op.operands) == 2 and len(op.results) == 1 and not op.result.type.rank:
        mask = op.operands[0].type
        is_mask = isinstance(mask, ir.RankedTensorType) and str(mask.element_type) == "i1"
        if is_mask and not mask.has_static_shape:
            _isolate(op, 0)


def _own_target(op: ir.Operation) -> None:
    """IREE lets two scatters that start from one dynamic tensor write into the same buffer."""
    target = op.operands[2]
    if not (target.type.has_static_shape or isinstance(target.type.element_type, ir.ComplexType)):
        op.operands[2] = own_copy(Tensor.of(_isolated(target)), _hidden(truth(True)))


def _hide_sizes(op: ir.Operation) -> None:
    """IREE may size a buffer by the first branch or trip that it analyses, and overrun it."""
    if not _is_on_host(op):
        return
    blocks = [block for region in op.regions for block in region]
    places = [(ir.InsertionPoint.at_block_begin(block), block.arguments) for block in blocks]
    for place, values in (*places, (ir.InsertionPoint.after(op), op.results)):
        for value in values:
            _replace(value, _with_hidden_sizes, place)


def _hide_operands(op: ir.Operation) -> None:
    """IREE's range analysis ignores what `util.align` makes of an unbounded size.

    Where control flow joins, a buffer's offset or length may so be taken for the constant that it
    is on the other path. Behind a barrier a tensor has no offset, and a loop's first is also copied
    so that its length is no constant. Nor does IREE free it, while it may still be read.
    """
    if not _is_on_host(op):
        return
    for position, value in enumerate(op.operands):
        if isinstance(value.type, ir.RankedTensorType):
            is_copied = len(op.regions) > 0 and not value.type.has_static_shape
            copy = _in_a_buffer_of_hidden_size(value) if is_copied else value
            op.operands[position] = _isolated(copy)


def _replace(
    value: ir.Value, make: Callable[[ir.Value], ir.Value], place: ir.InsertionPoint
) -> None:
    uses = [(use.owner, use.operand_number) for use in value.uses]
    with place:
        new = make(value)
    for owner, position in uses:
        owner.operands[position] = new


def _in_a_buffer_of_hidden_size(value: ir.Value) -> ir.Value:
    source = Tensor.of(_isolated(value))
    hidden = (n if isinstance(n, int) else symbol(_hidden(index(n))) for n in source.shape)
    empty = replace(source, shape=tuple(hidden)).blank()
    return empty.with_part((0,) * len(source.shape), source).value


def _is_on_host(op: ir.Operation) -> bool:
    while (op := op.parent).name.startswith("scf."):
        pass
    return op.name == "func.func" and op.parent.parent is None


def _with_hidden_sizes(value: ir.Value) -> ir.Value:
    if isinstance(value.type, ir.RankedTensorType):
        return _tied(value, list(map(_hidden, _dynamic_sizes(value))))
    return _hidden(value) if str(value.type) in ("index", "i64") else value


BARRIERS = (
    ("tensor.extract_slice", _before_a_slice),
    ("tensor.extract", _before_a_gather),
    ("tm_tensor.scatter", _before_a_scatter),
    ("linalg.generic", _before_a_count),
    ("tm_tensor.scatter", _own_target),
    *itertools.product(("scf.for", "scf.while", "scf.yield", "scf.condition"), [_hide_operands]),
    *itertools.product(("scf.if", "scf.for", "scf.while"), [_hide_sizes]),
)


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
    while (op := producer(value)) and op.name in (*_RESHAPES, "tensor.extract_slice"):
        if op.name not in _RESHAPES and set(op.attributes["static_strides"]) != {1}:
            return True
        value = op.operands[0]
    return False


def _is_pointwise(op: ir.Operation) -> bool:
    return op.name == "linalg.generic" and "reduction" not in str(op.attributes["iterator_types"])


def _bits(value: ir.Value) -> int:
    return int(getattr(value.type.element_type, "width", 64))


def _hidden(value: ir.Value) -> ir.Value:
    return ir.Operation.create(BARRIER, [value.type], [value]).result


def _dynamic_sizes(value: ir.Value) -> list[ir.Value]:
    return [tensor.dim(value, index(n)) for n, size in enumerate(value.type.shape) if size < 0]


def _tied(value: ir.Value, sizes: list[ir.Value]) -> ir.Value:
    if not sizes:
        return value
    return ir.Operation.create(TIE, [value.type], [value, *sizes]).result


def _isolated(value: ir.Value) -> ir.Value:
    """The barrier hides the dynamic sizes too, so they are stated again."""
    return _tied(_hidden(value), _dynamic_sizes(value))


def _isolate(op: ir.Operation, position: int) -> None:
    op.operands[position] = _isolated(op.operands[position])
