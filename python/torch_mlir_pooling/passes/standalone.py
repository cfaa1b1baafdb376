"""The two passes that a user can run on their own, each a stretch of the pipeline."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch_mlir import ir

from ..errors import (
    InputError,
    InvalidPoolingError,
    PoolingError,
    UnsupportedPoolingError,
    public_entry,
)
from ..planner.pooling import check_strategy, strategy_names
from ..planner.targets.target import Target, as_target
from ..report import Report
from .job import Complain, Job, Scope, print_remarks
from .mlir.diagnostics import Diagnostic
from .pipeline import run_our_passes

POOLING, CONV3D = "convert-torch-pooling-to-linalg", "decompose-conv3d"


@dataclass
class ConvertTorchPoolingToLinalg:
    """The pass, for `PassManager.add`. It lowers every pooling op, or none if one is in error.

    `strategy` forces a strategy wherever it applies, `strict` makes an op that cannot be lowered an
    error, and `target` is "cpu", "gpu", "iree-cpu" or "iree-gpu". `report` covers all its runs.
    """

    strategy: str | None = None
    strict: bool = False
    target: str | Target = "cpu"
    report: Report = field(default_factory=Report, init=False)

    def __post_init__(self) -> None:
        check_strategy(self.strategy, strategy_names(as_target(self.target)))
        self.__name__ = type(self).__name__  # `PassManager.add` names a pass by this

    def __call__(self, root: ir.Operation, running: Any) -> None:
        """The entry point for `PassManager.add`, through which no exception may pass."""

        def complain(diagnostic: Diagnostic, location: ir.Location) -> None:
            if diagnostic.severity == "error":
                location.emit_error(diagnostic.message)
            print_remarks(diagnostic, location)

        if self.run(root, complain):
            running.signal_pass_failure()

    def run(self, root: ir.Operation, complain: Complain) -> PoolingError | None:
        """Returns the error, if there is one. The IR is then untouched."""
        target = as_target(self.target)
        job = Job(root, target, self.strategy, Scope.POOLS, self.strict, complain=complain)
        try:
            run_our_passes(job)
        except (InvalidPoolingError, UnsupportedPoolingError) as error:
            return error
        self.report = Report((*self.report.entries, *job.pools))
        return None


@public_entry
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
    root, lowering = _root_of(module), ConvertTorchPoolingToLinalg(strategy, strict, target)
    if error := lowering.run(root, print_remarks):
        raise error
    return lowering.report


@public_entry
def decompose_conv3d(
    module: ir.Module | ir.Operation,
    *,
    target: str | Target = "cpu",
    on_remark: Callable[[Diagnostic], None] = lambda remark: print(remark, file=sys.stderr),
) -> int:
    """Rewrite the 3-D convolutions of a Torch-dialect module in place, and return their number.

    For IREE's two targets, convolutions of every rank become kernels. One that the pass does not
    take stays as it is, with a remark.
    """
    root, scope = _root_of(module), Scope.CONVOLUTIONS
    job = Job(root, as_target(target), scope=scope, complain=lambda remark, _: on_remark(remark))
    run_our_passes(job)
    return sum(entry.strategy is not None for entry in job.convolutions)


def _root_of(module: object) -> ir.Operation:
    if not isinstance(module, ir.Module | ir.Operation | ir.OpView):
        kind = f"{type(module).__module__}.{type(module).__name__}".removeprefix("builtins.")
        raise InputError(f"module is a {kind}, but must be a torch_mlir.ir.Module")
    return module.operation
