"""The pass that proves or checks every access of the final linalg.

Sizes are checked before the op that relies on them. An index inside a loop is held in range, so
that the op is harmless, and its check waits for the end of the block: reading a result back stalls
the device.
"""

import functools
import re

from torch_mlir import ir
from torch_mlir.dialects import arith, cf

from ...emitters.arithmetic import constant, equals
from ...emitters.control import State
from ...emitters.indexing import as_size, truth
from ...emitters.linalg.generic import Input, Iteration, tabulate
from ...emitters.linalg.tensors import Tensor
from ...ops.elements import Element
from ...ops.sizes import Condition, any_of, equal
from ..mlir.diagnostics import run_time_text, text_of
from ..mlir.traversal import find_ops
from .loop_guards import GUARDED_OPS, Guard, LoopCheck
from .ranges import Ranges
from .shapes import Shapes
from .size_rules import size_rules

_TRUSTED = "pooling.stays_in_range"
# A dispatch has only so many buffers.
_READ_TOGETHER = 16


def trust_emitted_loops(module: ir.Module) -> None:
    """The loops that are there before torch-mlir's lowering are our emitters'."""
    for op in find_ops(module.operation, lambda op: op.name == "linalg.generic"):
        op.attributes[_TRUSTED] = ir.UnitAttr.get(module.context)


def check_accesses(module: ir.Module) -> None:
    for function in module.body.operations:
        if function.operation.name == "func.func" and len(function.regions[0].blocks):
            _check_block(function.regions[0].blocks[0], Shapes(), Ranges(), set())


def _check_block(block: ir.Block, shapes: Shapes, ranges: Ranges, known: set[Condition]) -> None:
    waiting: list[tuple[ir.Location, LoopCheck]] = []
    ops = [op.operation for op in block.operations]
    for op in ops:
        location = op.location
        for inner in (b for region in op.regions for b in region if op.name.startswith("scf.")):
            _check_block(inner, shapes, ranges, set(known))
        with ir.InsertionPoint(op), location:
            if op.name == "tensor.dim":
                shapes.resolve(op)
                continue
            if op.name == "cf.assert":
                _locate(op)
            rules = list(size_rules(op, shapes, ranges))
            if _TRUSTED in op.attributes:
                del op.attributes[_TRUSTED]
            elif op.name in GUARDED_OPS:
                guard = Guard(op, shapes, ranges)
                rules += guard.rules
                waiting += [(location, check) for check in guard.checks]
            for holds, complaint in rules:
                if holds is not True and holds not in known:
                    known.add(holds)
                    cf.assert_(truth(holds), run_time_text(location, op.name, complaint))
    with ir.InsertionPoint(ops[-1]), ops[-1].location:
        for start in range(0, len(waiting), _READ_TOGETHER):
            _check_together(waiting[start : start + _READ_TOGETHER])
    _hoist_size_checks(block)


def _check_together(waiting: list[tuple[ir.Location, LoopCheck]]) -> None:
    """Each check gets a bit of one word, so that the host waits for the device just once."""

    def packed(at: Iteration) -> State:
        zero = constant(0, Element.I32)
        bits = [constant(1 << n, Element.I32) for n in range(len(waiting))]
        parts = (arith.select(equals(at.inputs[n], zero), zero, bit) for n, bit in enumerate(bits))
        return [functools.reduce(arith.ori, parts)]

    counts = [Input(Tensor(check.faults, (), ())) for _, check in waiting]
    word = as_size(tabulate((), (), [Element.I32], packed, counts)[0].at(()))
    for number, (location, check) in enumerate(waiting):
        holds = truth(any_of(check.is_idle, equal(word // 2**number % 2, 0)))
        cf.assert_(holds, run_time_text(location, "linalg.generic", check.complaint))


def _locate(assertion: ir.Operation) -> None:
    """Our own messages name their op, in quotes, and torch-mlir's do not."""
    message = text_of(assertion.attributes["msg"])
    if not re.search("' (op:|at) ", message):
        located = run_time_text(assertion.location, assertion.name, message)
        assertion.attributes["msg"] = ir.StringAttr.get(located)


def _hoist_size_checks(block: ir.Block) -> None:
    """Move each scalar op up to the last tensor op that it needs, and keep their order there.

    IREE ends a batch of work at a check.
    """
    # For each value, the number of that op, where 0 stands for the block's start.
    stages: dict[ir.Value, int] = {}
    tensor_ops: list[ir.Operation] = []
    for op in [op.operation for op in block.operations]:
        if op.name.startswith(("arith.", "math.", "affine.", "cf.assert", "tensor.dim")):
            stage = max((stages.get(operand, 0) for operand in op.operands), default=0)
            if stage < len(tensor_ops):
                op.move_before(tensor_ops[stage])
        else:
            tensor_ops.append(op)
            stage = len(tensor_ops)
        stages.update(dict.fromkeys(op.results, stage))
