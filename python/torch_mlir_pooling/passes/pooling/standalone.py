"""The pass `convert-torch-pooling-to-linalg`."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch_mlir import ir, rewrite

from ...errors import InputError, InvalidPoolingError, PoolingError, UnsupportedPoolingError
from ...planner.pooling import check_strategy
from ...planner.targets.target import Target, as_target
from ...report import Report
from ..mlir.context import load_dialects
from ..mlir.diagnostics import Diagnostic, location_text
from ..mlir.mutations import Writes
from ..mlir.torch_values import name_of
from ..mlir.traversal import find_ops
from ..onnx_loops import convert_loops_round
from .pattern import PoolingPattern
from .recognition import is_pooling, recognise

NAME = "convert-torch-pooling-to-linalg"

Complain = Callable[[Diagnostic, ir.Location], None]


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

    def run(self, root: ir.Operation, complain: Complain) -> list[PoolingError]:
        """Check every op, then rewrite them. Returns the errors; with any, the IR is untouched."""
        load_dialects(root.context)
        ops, writes = find_ops(root, is_pooling), Writes(root)
        errors = [error for op in ops if (error := self._check(op, writes, complain))]
        if errors or not ops:
            return errors
        names = {op.name for op in ops}
        if convert_loops_round(ops):
            writes = Writes(root)
        pattern = PoolingPattern(self.strategy, as_target(self.target), writes)
        with root.context:
            patterns = rewrite.RewritePatternSet()
            for name in names:
                patterns.add(name, pattern)
            rewrite.walk_and_apply_patterns(root, patterns.freeze())
        pattern.erase_replaced()
        self.report = Report((*self.report.entries, *pattern.entries))
        return []

    def _check(self, op: ir.Operation, writes: Writes, complain: Complain) -> PoolingError | None:
        """Complain of an op that cannot be lowered, and return the error if it is one."""
        try:
            recognise(op, writes)
        except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
            is_error = self.strict or isinstance(refusal, InvalidPoolingError)
            message, where = refusal.about(name_of(op)), location_text(op.location)
            diagnostic = Diagnostic("error" if is_error else "remark", where, message)
            complain(diagnostic, op.location)
            return type(refusal)(str(diagnostic)) if is_error else None
        return None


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
        kind = f"{type(module).__module__}.{type(module).__name__}".removeprefix("builtins.")
        raise InputError(f"module is a {kind}, but must be a torch_mlir.ir.Module")
    lowering = ConvertTorchPoolingToLinalg(strategy, strict, target)
    errors = lowering.run(
        module.operation, lambda found, _: _print(found) if found.severity == "remark" else None
    )
    if errors:
        raise type(errors[0])("\n".join(map(str, errors)))
    return lowering.report
