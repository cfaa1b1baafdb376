"""How a model is to be compiled."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass

from torch_mlir import ir

from ..errors import InputError
from ..interface.operands import Executable
from ..pooling_pass.lowering import lower_pooling
from ..report import Report
from ..toolchain.pipeline import to_linalg

BACKENDS = ("native", "iree", "refbackend")
DEVICES = ("cpu", "cuda")

# Entered round each stage, with the stage's name and the IR that it starts from.
Stage = Callable[[str, ir.Module | None], contextlib.AbstractContextManager[object]]


@dataclass(frozen=True)
class Options:
    backend: str
    device: str = "cpu"
    strategy: str | None = None
    stage: Stage = lambda name, module: contextlib.nullcontext()

    def __post_init__(self) -> None:
        for name, value, known in (
            ("backend", self.backend, BACKENDS),
            ("device", self.device, DEVICES),
        ):
            if value not in known:
                raise InputError(f"{name} is {value!r}, but must be one of {', '.join(known)}")
        if self.device != "cpu" and self.backend != "iree":
            raise InputError(f'device is "{self.device}", but only backend="iree" has a GPU target')
        if self.backend == "iree":
            from ..backends.iree.runtime import open_device

            open_device(self.device)


def build(module: ir.Module, to_backend: str, options: Options) -> tuple[Executable, Report]:
    """Take an imported module through the pass, torch-mlir and a whole-graph backend."""
    with options.stage("lower pooling", module):
        target = "cpu" if options.device == "cpu" else "gpu"
        report = lower_pooling(module, strategy=options.strategy, strict=True, target=target)
    with options.stage("lower other ops", module):
        to_linalg(module, to_backend)
    with options.stage("compile", module):
        if options.backend == "iree":
            from ..backends.iree.compiler import compile_module
            from ..backends.iree.machine import Machine

            return compile_module(module, Machine(options.device)), report
        from ..backends import refbackend

        return refbackend.compile_module(module), report
