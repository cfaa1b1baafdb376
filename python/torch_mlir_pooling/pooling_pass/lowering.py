"""The pass `convert-torch-pooling-to-linalg`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch_mlir import ir, rewrite

from ..errors import InputError, InvalidPoolingError, PoolingError, UnsupportedPoolingError
from ..planner.lowering import LoweringPlan, check_strategy, plan_lowering
from ..report import Entry, Report, entry_for
from ..targets.target import Target, as_target
from ..toolchain.context import load_dialects
from ..toolchain.diagnostics import Diagnostic, location_text
from ..toolchain.traversal import find_ops
from .candidates import Candidate, Port, is_pooling, recognise
from .neighbours import fold_neighbours
from .rewrite import emit_replacement, erase_replaced
from .torch_values import name_of, readers_of_changing_lists

NAME = "convert-torch-pooling-to-linalg"


def _print(diagnostic: Diagnostic) -> None:
    print(diagnostic, file=sys.stderr)


@dataclass
class ConvertTorchPoolingToLinalg:
    """The pass, for `PassManager.add`. It lowers every pooling op, or none if one is in error.

    `strategy` forces a strategy wherever it applies, `strict` makes an op that cannot be lowered an
    error, and `target` is "cpu", "gpu" or "iree-cpu". `report` covers every run so far.
    """

    strategy: str | None = None
    strict: bool = False
    target: str | Target = "cpu"
    report: Report = field(default_factory=Report, init=False)

    def __post_init__(self) -> None:
        check_strategy(self.strategy, as_target(self.target))
        self.__name__ = type(self).__name__  # `PassManager.add` names a pass by this

    def __call__(self, root: ir.Operation, running: Any) -> None:
        """The entry point for `PassManager.add`, through which no exception may pass."""

        def complain(diagnostic: Diagnostic, location: ir.Location) -> None:
            if diagnostic.severity == "error":
                location.emit_error(diagnostic.message)
            else:
                _print(diagnostic)

        if self.run(root, complain):
            running.signal_pass_failure()

    def run(
        self, root: ir.Operation, complain: Callable[[Diagnostic, ir.Location], None]
    ) -> list[PoolingError]:
        """Match, plan, then emit. Returns the errors; with any, the IR is untouched."""
        load_dialects(root.context)
        accepted: dict[ir.Operation, tuple[Candidate, LoweringPlan]] = {}
        unreadable = readers_of_changing_lists(root)
        # These are not folded into a pooling, and nor is what an earlier pooling replaces.
        taken = set(unreadable)
        entries, errors = [], []
        for op in find_ops(root, is_pooling):
            name, where = name_of(op), location_text(op.location)
            try:
                if op in unreadable:
                    raise UnsupportedPoolingError("it takes a list that another op changes")
                candidate = fold_neighbours(recognise(op), taken)
            except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
                invalid = isinstance(refusal, InvalidPoolingError)
                severity = "error" if invalid or self.strict else "remark"
                diagnostic = Diagnostic(severity, where, refusal.about(name))
                complain(diagnostic, op.location)
                if diagnostic.severity == "error":
                    errors.append(type(refusal)(str(diagnostic)))
                entries.append(Entry(name, where, None, str(refusal)))
                continue
            plan = plan_lowering(
                candidate.pooling,
                self.strategy,
                as_target(self.target),
                [port.order for port in candidate.operands],
                candidate.results[0].order,
            )
            accepted[op] = candidate, plan
            taken.update(candidate.after)
            fused = [name_of(other) for other in candidate.before + candidate.after]
            entries.append(
                entry_for(name, where, candidate.pooling, plan.strategy, plan.reason, fused)
            )
        if not errors:
            _rewrite(root, accepted)
            self.report = Report((*self.report.entries, *entries))
        return list(errors)


def _rewrite(
    root: ir.Operation, accepted: dict[ir.Operation, tuple[Candidate, LoweringPlan]]
) -> None:
    # Uses are redirected only once every op is emitted, since candidates refer to each other.
    replacements: list[tuple[Port, ir.Value]] = []

    def pattern(view: ir.OpView, rewriter: rewrite.PatternRewriter) -> bool:
        op = view.operation
        if op in accepted:
            candidate, plan = accepted[op]
            with rewriter.ip, op.location:
                replacements.extend(
                    zip(candidate.results, emit_replacement(candidate, plan), strict=True)
                )
        return op not in accepted  # True tells the driver that the pattern did not match.

    with root.context:
        patterns = rewrite.RewritePatternSet()
        for name in {op.name for op in accepted}:
            patterns.add(name, pattern)
        rewrite.walk_and_apply_patterns(root, patterns.freeze())
    for port, value in replacements:
        port.value.replace_all_uses_with(value)
    for candidate, _ in accepted.values():
        erase_replaced(candidate)


def lower_pooling(
    module: ir.Module | ir.Operation,
    *,
    strategy: str | None = None,
    strict: bool = False,
    target: str | Target = "cpu",
) -> Report:
    """Lower the pooling ops of `module` in place, and report each with its strategy.

    An invalid op raises `InvalidPoolingError` and leaves the module as it was.
    """
    if not isinstance(module, ir.Module | ir.Operation | ir.OpView):
        raise InputError(f"module is a {type(module).__name__}, but must be a torch_mlir.ir.Module")
    lowering = ConvertTorchPoolingToLinalg(strategy, strict, target)
    errors = lowering.run(
        module.operation, lambda found, _: _print(found) if found.severity == "remark" else None
    )
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))
    return lowering.report
