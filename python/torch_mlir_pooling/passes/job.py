"""One module on its way through the passes."""

import enum
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from torch_mlir import ir

from ..emitters.linalg.tensors import Order
from ..planner.targets.target import Target
from ..report import Entry, Report
from .convolution.operators import is_conv3d, is_convolution
from .groups import Group
from .mlir.diagnostics import Diagnostic

Complain: TypeAlias = Callable[[Diagnostic, ir.Location], None]


def print_remarks(diagnostic: Diagnostic, location: ir.Location) -> None:
    """An error needs no printing, since it is raised too."""
    if diagnostic.severity == "remark":
        print(diagnostic, file=sys.stderr)


class Scope(enum.Enum):
    """What is ours to rewrite."""

    POOLS = enum.auto()
    CONVOLUTIONS = enum.auto()
    # The pools, and the ops that torch-mlir gets wrong.
    ALL_BUT_CONVOLUTIONS = enum.auto()
    WHOLE_MODEL = enum.auto()

    def widened_for(self, target: Target) -> "Scope":
        """Whoever asks for our kernels wants the whole model to run well."""
        return Scope.WHOLE_MODEL if target.has_kernels else self


@dataclass
class Job:
    # The passes that are ours alone also take any op in place of a module.
    module: ir.Module
    target: Target
    # Forced wherever it applies.
    strategy: str | None = None
    scope: Scope = Scope.WHOLE_MODEL
    # Whether a pooling op that cannot be lowered is an error.
    strict: bool = True
    # The options of torch-mlir's own pipelines.
    backend_legal_ops: tuple[str, ...] = ()
    allow_non_finites: bool = True
    complain: Complain = print_remarks

    # What one pass leaves for the next: the groups in program order, the order in memory of the
    # tensors between them, and why the convolution of a result is in none.
    groups: list[Group[Any]] = field(default_factory=list, init=False)
    layouts: dict[ir.Value, Order] = field(default_factory=dict, init=False)
    without_kernel: dict[ir.Value, str] = field(default_factory=dict, init=False)
    # Whether it has branches or loops besides those of our own pools.
    has_control_flow: bool = field(default=False, init=False)
    pools: list[Entry] = field(default_factory=list, init=False)
    convolutions: list[Entry] = field(default_factory=list, init=False)
    others: list[Entry] = field(default_factory=list, init=False)

    @property
    def root(self) -> ir.Operation:
        return self.module.operation

    @property
    def lowers_pooling(self) -> bool:
        return self.scope is not Scope.CONVOLUTIONS

    @property
    def legalizes(self) -> bool:
        return self.scope in (Scope.ALL_BUT_CONVOLUTIONS, Scope.WHOLE_MODEL)

    @property
    def rewrites_convolutions(self) -> bool:
        return self.scope in (Scope.CONVOLUTIONS, Scope.WHOLE_MODEL)

    def rewrites_convolution(self, op: ir.Operation) -> bool:
        """Alone and with no kernel to offer, the pass takes just those that torch-mlir cannot."""
        if self.scope is Scope.CONVOLUTIONS and not self.target.has_kernels:
            return is_conv3d(op)
        return self.rewrites_convolutions and is_convolution(op)

    @property
    def report(self) -> Report:
        return Report(self.pools, self.convolutions, self.others)
