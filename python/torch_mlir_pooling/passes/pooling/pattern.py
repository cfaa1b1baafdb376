"""The rewrite pattern: match one pooling op, plan it, and put the emitted code in its place."""

from dataclasses import replace

from torch_mlir import ir, rewrite

from ...emitters.linalg.generic import tabulate
from ...emitters.linalg.tensors import Tensor
from ...emitters.pooling import emit_lowering
from ...errors import UnsupportedPoolingError
from ...ops.axes import Axis
from ...ops.elements import Element
from ...ops.pooling import Max, Numbering, Scatter
from ...planner.pooling import LoweringPlan, plan_lowering
from ...planner.targets.target import Target
from ...report import Entry, entry_for
from ..mlir.diagnostics import location_text
from ..mlir.mutations import Writes
from ..mlir.torch_values import is_read, name_of, producer
from .bridge import Bridge, to_torch
from .candidates import Candidate, OrderedTensor
from .dequantization import fold_quantization, fold_quantized_types
from .permutes import fold_permutes
from .recognition import is_pooling, recognise
from .refinement import has_lost_its_sizes, with_sizes_stated

# What a pattern returns to MLIR's driver.
_REWRITTEN, _NO_MATCH = False, True


class PoolingPattern:
    """Rewrites each valid pooling op that the driver offers, and notes it in `entries`."""

    def __init__(self, strategy: str | None, target: Target, writes: Writes) -> None:
        self.entries: list[Entry] = []
        self._strategy, self._target, self._writes = strategy, target, writes
        self._replaced: list[Candidate] = []
        # For the indices that a rewritten op computes, the windows that they lie in.
        self._windows: dict[ir.Value, tuple[Axis, ...]] = {}

    def __call__(self, view: ir.OpView, rewriter: rewrite.PatternRewriter) -> bool:
        op = view.operation
        if not is_pooling(op):
            return _NO_MATCH
        name, where = name_of(op), location_text(op.location)
        try:
            candidate = self._match(op)
        except UnsupportedPoolingError as refusal:
            self.entries.append(Entry(name, where, None, str(refusal)))
            return _NO_MATCH
        pooling, order = candidate.pooling, candidate.operands[0].order
        plan = plan_lowering(pooling, self._strategy, self._target, order)
        with rewriter.ip, op.location:
            self._rewrite(candidate, plan)
        fused = [name_of(other) for other in candidate.before + candidate.after]
        self.entries.append(entry_for(name, where, pooling, plan.strategy, plan.reason, fused))
        return _REWRITTEN

    def erase_replaced(self) -> None:
        """Erase the rewritten ops, and what only they needed.

        This waits until the walk is over, since the driver holds on to the op that it will visit
        next, and that is often a folded neighbour.
        """
        for candidate in self._replaced:
            doomed = dict.fromkeys((*reversed(candidate.after), candidate.op, *candidate.before))
            feeders = (producer(operand) for op in doomed for operand in op.operands)
            lists = dict.fromkeys(op for op in feeders if name_of(op) == "torch.prim.ListConstruct")
            for op in (*doomed, *lists):
                if op is not None and not any(map(is_read, op.results)):
                    for annotation in [use.owner for result in op.results for use in result.uses]:
                        annotation.erase()
                    op.erase()

    def _match(self, op: ir.Operation) -> Candidate:
        candidate = recognise(op, self._writes)
        pooling = candidate.pooling
        if pooling.operation == Scatter() and self._has_own_indices(candidate):
            pooling = replace(pooling, operation=Scatter(within_windows=True))
            candidate = replace(candidate, pooling=pooling)
        # Permutes may stand on either side of each kind of quantization op.
        for fold in (fold_quantization, fold_quantized_types):
            candidate = fold_permutes(candidate, self._writes.unfoldable)
            candidate = fold(candidate, self._writes.unfoldable)
        return fold_permutes(candidate, self._writes.unfoldable)

    def _has_own_indices(self, gradient: Candidate) -> bool:
        """Whether a forward op with the same windows, none of them empty, made the indices."""
        indices, pooling = gradient.operands[1].value, gradient.pooling
        while (op := producer(indices)) and op.name in ("torch.aten.detach", "torch.aten.alias"):
            indices = op.operands[0]
        if pooling.is_fractional or any(axis.may_be_empty for axis in pooling.axes):
            return False
        return self._windows.get(indices) == pooling.axes

    def _rewrite(self, candidate: Candidate, plan: LoweringPlan) -> None:
        values = _emit(candidate, plan)
        for ordered, value in zip(candidate.results, values, strict=True):
            ordered.value.replace_all_uses_with(value)
        has_indices = candidate.pooling.operation == Max(Numbering.PLANE)
        if has_indices and candidate.results[1].value == candidate.op.results[1]:
            self._windows[values[1]] = candidate.pooling.axes
        self._replaced.append(candidate)


def _emit(candidate: Candidate, plan: LoweringPlan) -> list[ir.Value]:
    """Emit a Torch value for each of the candidate's results, at the ambient insertion point."""
    bridge = Bridge(candidate)
    pooling, plan, rules = bridge.emit_sizes(
        (candidate.pooling, plan, tuple(candidate.rules.deferred))
    )
    operands = [bridge.operand(candidate.operands[0], pooling.source_shape)]
    if isinstance(pooling.operation, Scatter):
        operands.append(bridge.operand(candidate.operands[1], pooling.source_shape))
    elif pooling.is_fractional:
        operands.append(bridge.operand(candidate.operands[1], None))
    order = candidate.results[0].order
    results = emit_lowering(pooling, plan, operands, order, rules, _context(candidate.op))
    values = list(map(_in_place_of, candidate.results, results, pooling.result_elements))
    if has_lost_its_sizes(candidate):
        pairs = zip(values, candidate.results, strict=True)
        return [with_sizes_stated(value, ordered, candidate) for value, ordered in pairs]
    return values


def _context(op: ir.Operation) -> str:
    """What a run-time message starts with.

    It has no dialect, so that a search of the IR for the op finds nothing, and no folder, so that
    the IR does not depend on where its source lay.
    """
    return f"'{name_of(op).rpartition('.')[2]}' at {location_text(op.location, folder=False)}: "


def _in_place_of(ordered: OrderedTensor, result: Tensor, element: Element) -> ir.Value:
    if result.order != ordered.order:
        # Only one of values and indices was permuted. IREE fails to fuse a plain transpose into a
        # generic with two results, so keep the two apart.
        read = result.reader()
        (result,) = tabulate(result.shape, ordered.order, [element], lambda at: [read(at.point)])
    return to_torch(result.value, element, ordered)
