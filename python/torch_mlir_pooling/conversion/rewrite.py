"""Replacing one accepted op."""

from pathlib import PurePath

from torch_mlir import ir

from ..description.sizes import substitute
from ..diagnostics import location_text
from ..emitters.linalg.generic import Input, tabulate
from ..emitters.linalg.pooling import emit_pooling
from ..planner.linalg import Plan
from .bridge import Bridge, to_torch
from .candidates import Candidate
from .torch_values import name_of, producer, users


def emit_replacement(candidate: Candidate, plan: Plan) -> list[ir.Value]:
    """Emit a Torch value for each of the candidate's results, at the ambient insertion point."""
    bridge = Bridge(candidate)
    pooling = substitute(candidate.pooling, bridge)
    rules = substitute(tuple(candidate.rules.deferred), bridge)
    source, *others = candidate.operands
    operands = [bridge.operand(source, pooling.source_shape)]
    companion_shape = pooling.source_shape if pooling.is_backward else None
    operands += [bridge.operand(port, companion_shape) for port in others]
    # The folder is left out, so that the IR does not depend on where its source lay.
    context = (
        f"'{name_of(candidate.op)}' at {PurePath(location_text(candidate.op.location)).name}: "
    )
    results = emit_pooling(pooling, plan, operands, candidate.results[0].order, rules, context)
    replacements = []
    for port, result, element in zip(
        candidate.results, results, pooling.result_elements, strict=True
    ):
        if result.order != port.order:
            copy = tabulate(
                result.shape, port.order, [element], lambda at: at.inputs, [Input(result)]
            )
            result = copy[0]
        replacements.append(to_torch(result.value, element, port.value))
    return replacements


def erase_replaced(candidate: Candidate) -> None:
    """Erase a candidate whose results have no readers left, and what only it needed."""
    for op in (*reversed(candidate.after), candidate.op):
        _erase(op, candidate)


def _erase(op: ir.Operation, candidate: Candidate) -> None:
    for result in op.results:
        for annotation in [use.owner for use in result.uses]:
            annotation.erase()
    feeders = list(dict.fromkeys(filter(None, map(producer, op.operands))))
    op.erase()
    for feeder in feeders:
        disposable = feeder in candidate.before or feeder.name == "torch.prim.ListConstruct"
        if disposable and not users(feeder.results[0]):
            _erase(feeder, candidate)
