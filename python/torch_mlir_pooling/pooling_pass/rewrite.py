"""Replacing one accepted op."""

from pathlib import PurePath

from torch_mlir import ir

from ..description.elements import Element
from ..description.pooling import Scatter
from ..description.sizes import substitute
from ..emitters.linalg.generic import tabulate
from ..emitters.linalg.tensors import Tensor
from ..emitters.lowering import emit_lowering
from ..planner.lowering import LoweringPlan
from ..toolchain.diagnostics import location_text
from .bridge import Bridge, to_torch
from .candidates import Candidate, Port
from .torch_values import is_read, name_of, producer


def emit_replacement(candidate: Candidate, plan: LoweringPlan) -> list[ir.Value]:
    """Emit a Torch value for each of the candidate's results, at the ambient insertion point."""
    bridge = Bridge(candidate)
    pooling, plan = substitute((candidate.pooling, plan), bridge)
    rules = substitute(tuple(candidate.rules.deferred), bridge)
    operands = [bridge.operand(candidate.operands[0], pooling.source_shape)]
    if isinstance(pooling.operation, Scatter):
        operands.append(bridge.operand(candidate.operands[1], pooling.source_shape))
    elif pooling.is_fractional:
        operands.append(bridge.operand(candidate.operands[1], None))
    order = candidate.results[0].order
    results = emit_lowering(pooling, plan, operands, order, rules, _context(candidate.op))
    return list(map(_in_place_of, candidate.results, results, pooling.result_elements))


def _context(op: ir.Operation) -> str:
    """What a run-time message starts with.

    It has no dialect, so that a search of the IR for the op finds nothing, and no folder, so that
    the IR does not depend on where its source lay.
    """
    return f"'{name_of(op).rpartition('.')[2]}' at {PurePath(location_text(op.location)).name}: "


def _in_place_of(port: Port, result: Tensor, element: Element) -> ir.Value:
    if result.order != port.order:
        # Only one of values and indices was permuted. IREE fails to fuse a plain transpose into a
        # generic with two results, so keep the two apart.
        read = result.reader()
        (result,) = tabulate(result.shape, port.order, [element], lambda at: [read(at.point)])
    return to_torch(result.value, element, port.value)


def erase_replaced(candidate: Candidate) -> None:
    """Erase a candidate whose results have no readers left, and what only it needed."""
    doomed = dict.fromkeys((*reversed(candidate.after), candidate.op, *candidate.before))
    feeders = (producer(operand) for op in doomed for operand in op.operands)
    lists = dict.fromkeys(op for op in feeders if name_of(op) == "torch.prim.ListConstruct")
    for op in (*doomed, *lists):
        if op is not None and not any(map(is_read, op.results)):
            for annotation in [use.owner for result in op.results for use in result.uses]:
                annotation.erase()
            op.erase()
