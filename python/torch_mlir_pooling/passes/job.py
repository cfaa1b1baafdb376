"""One module on its way through the passes."""

from dataclasses import dataclass, field

from torch_mlir import ir

from ..planner.targets.target import Target
from ..report import Report


@dataclass
class Job:
    module: ir.Module
    target: Target
    # Forced wherever it applies.
    strategy: str | None = None
    # Whether a pooling op that cannot be lowered is an error.
    strict: bool = True
    # With neither of these, only the pooling ops are ours.
    legalizes: bool = True
    rewrites_convolutions: bool = True
    # The options of torch-mlir's own pipelines.
    backend_legal_ops: tuple[str, ...] = ()
    allow_non_finites: bool = True

    report: Report = field(default_factory=Report, init=False)
