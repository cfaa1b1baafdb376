"""One module on its way through the passes."""

import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from torch_mlir import ir

from ..emitters.linalg.tensors import Order
from ..planner.targets.target import Target
from ..report import Entry, Report
from .convolution.operators import is_convolution
from .groups import Group
from .mlir.diagnostics import Diagnostic

Complain: TypeAlias = Callable[[Diagnostic, ir.Location], None]


def print_remarks(diagnostic: Diagnostic, location: ir.Location) -> None:
    """An error needs no printing, since it is raised too."""
    if diagnostic.severity == "remark":
        print(diagnostic, file=sys.stderr)


@dataclass
class Job:
    # The passes that are ours alone also take any op in place of a module.
    module: ir.Module
    target: Target
    # Forced wherever it applies.
    strategy: str | None = None
    # Whether a pooling op that cannot be lowered is an error.
    strict: bool = True
    # What is ours to rewrite.
    lowers_pooling: bool = True
    legalizes: bool = True
    rewrites_convolutions: bool = True
    takes_convolution: Callable[[ir.Operation], bool] = is_convolution
    # The options of torch-mlir's own pipelines.
    backend_legal_ops: tuple[str, ...] = ()
    allow_non_finites: bool = True
    complain: Complain = print_remarks

    # What one pass leaves for the next: the groups in program order, the order in memory of the
    # tensors between them, and why the convolution of a result is in none.
    groups: list[Group[Any]] = field(default_factory=list, init=False)
    layouts: dict[ir.Value, Order] = field(default_factory=dict, init=False)
    without_kernel: dict[ir.Value, str] = field(default_factory=dict, init=False)
    pools: list[Entry] = field(default_factory=list, init=False)
    convolutions: list[Entry] = field(default_factory=list, init=False)

    @property
    def root(self) -> ir.Operation:
        return self.module.operation

    def rewrites_convolution(self, op: ir.Operation) -> bool:
        return self.rewrites_convolutions and self.takes_convolution(op)

    @property
    def report(self) -> Report:
        return Report(self.pools, self.convolutions)
