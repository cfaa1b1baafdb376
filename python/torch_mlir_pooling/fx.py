"""`torch_mlir.fx` with our pooling lowering: change the import, and nothing else."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .extras import require

require("torch", "torch_mlir_pooling.fx")

import sys
from contextlib import AbstractContextManager, nullcontext

import torch
import torch_mlir.fx
from torch.export import ExportedProgram
from torch_mlir import ir
from torch_mlir.compiler_utils import OutputType, TorchMlirCompilerError
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.extras.fx_importer import FxImporter, FxImporterHooks

from .errors import CompilationError
from .importers.pytorch.exported import decompose, with_every_buffer_stored
from .importers.pytorch.importer import importing, lower_as_torch_mlir_does
from .passes.job import Job, Scope
from .passes.pipeline import Form, lower
from .planner.targets.target import Target, as_target

__all__ = ["OutputType", "export_and_import", "stateless_fx_import"]

# TOSA and StableHLO have no place for linalg, so their pooling stays torch-mlir's.
_OTHER_DIALECTS = (OutputType.TOSA, OutputType.STABLEHLO)
_FORMS: dict[OutputType, Form] = {OutputType.TORCH: "torch", OutputType.LINALG_ON_TENSORS: "linalg"}


def export_and_import(
    f: torch.nn.Module | ExportedProgram,
    *args: Any,
    output_type: str | OutputType = OutputType.RAW,
    fx_importer: FxImporter | None = None,
    dynamic_shapes: dict[str, Any] | tuple[Any] | None = None,
    strict: bool = False,
    experimental_support_mutation: bool = False,
    import_symbolic_shape_expressions: bool = False,
    hooks: FxImporterHooks | None = None,
    decomposition_table: dict[Any, Callable[..., Any]] | None = None,
    func_name: str = "main",
    enable_graph_printing: bool = False,
    verbose: bool = False,
    enable_ir_printing: bool = False,
    backend_legal_ops: list[str] | None = None,
    allow_non_finites: bool = True,
    pooling_target: str = "cpu",
    **kwargs: Any,
) -> ir.Module:
    """Export `f` and import it.

    "raw" output has the pooling ops intact, ready for `lower_pooling`. In "torch" and
    "linalg-on-tensors" output they are lowered, for `pooling_target`.
    """
    options = verbose, enable_ir_printing, backend_legal_ops, allow_non_finites
    lowering = _Lowering(OutputType.get(output_type), as_target(pooling_target), *options)
    if isinstance(f, ExportedProgram):
        program = f
    else:
        program = torch.export.export(f, args, kwargs, dynamic_shapes=dynamic_shapes, strict=strict)
    if lowering.output_type not in _OTHER_DIALECTS:
        is_whole = lowering.target.has_kernels and decomposition_table is None
        program = decompose(program, "ours" if is_whole else decomposition_table)
    elif decomposition_table is None or decomposition_table:
        program = program.run_decompositions(decomposition_table or get_decomposition_table())
    with importing(fx_importer, hooks) as importer:
        module = torch_mlir.fx.export_and_import(
            with_every_buffer_stored(program),
            fx_importer=importer,
            experimental_support_mutation=experimental_support_mutation,
            import_symbolic_shape_expressions=import_symbolic_shape_expressions,
            decomposition_table={},
            func_name=func_name,
            enable_graph_printing=enable_graph_printing,
        )
    return lowering.apply(module)


def stateless_fx_import(
    gm: torch.fx.GraphModule,
    output_type: str | OutputType = OutputType.RAW,
    fx_importer: FxImporter | None = None,
    hooks: FxImporterHooks | None = None,
    model_name: str = "main",
    enable_graph_printing: bool = False,
    verbose: bool = False,
    enable_ir_printing: bool = False,
    backend_legal_ops: list[str] | None = None,
    allow_non_finites: bool = True,
    pooling_target: str = "cpu",
) -> ir.Module:
    """Import a graph that has no parameters. Output types are as for `export_and_import`."""
    options = verbose, enable_ir_printing, backend_legal_ops, allow_non_finites
    lowering = _Lowering(OutputType.get(output_type), as_target(pooling_target), *options)
    with importing(fx_importer, hooks) as importer:
        named = {"model_name": model_name, "enable_graph_printing": enable_graph_printing}
        module = torch_mlir.fx.stateless_fx_import(gm, fx_importer=importer, **named)
    return lowering.apply(module)


@dataclass(frozen=True)
class _Lowering:
    """The way from raw IR to the output type."""

    output_type: OutputType
    target: Target
    verbose: bool
    enable_ir_printing: bool
    backend_legal_ops: list[str] | None
    allow_non_finites: bool

    def apply(self, module: ir.Module) -> ir.Module:
        """torch-mlir's own way would print all the weights before each pipeline."""
        if self.output_type not in _FORMS:
            options = self.verbose, self.enable_ir_printing, self.output_type, module
            return lower_as_torch_mlir_does(options, self.backend_legal_ops, self.allow_non_finites)
        job = Job(
            module,
            self.target,
            scope=Scope.POOLS.widened_for(self.target),
            strict=False,
            backend_legal_ops=tuple(self.backend_legal_ops or ()),
            allow_non_finites=self.allow_non_finites,
        )
        try:
            lower(job, _FORMS[self.output_type], self._printing)
        except CompilationError as error:
            raise TorchMlirCompilerError(str(error)) from None
        self._print(f"{_FORMS[self.output_type].upper()} Backend IR", module)
        return module

    def _printing(self, stage: str, module: ir.Module | None) -> AbstractContextManager[object]:
        self._print(f"IR before the stage '{stage}'", module)
        return nullcontext()

    def _print(self, title: str, module: ir.Module | None) -> None:
        """Each option has the stream that it has in torch-mlir."""
        for is_wanted, stream in (self.verbose, sys.stdout), (self.enable_ir_printing, sys.stderr):
            if is_wanted:
                print(f"\n// {title}\n{module}", file=stream)
