"""`torch_mlir.fx` with our pooling lowering: change the import, and nothing else."""

from collections.abc import Callable
from typing import Any

from .toolchain.extras import require

require("torch", "torch_mlir_pooling.fx")

import torch
import torch_mlir.fx
from torch.export import ExportedProgram
from torch_mlir import ir
from torch_mlir.compiler_utils import OutputType, TorchMlirCompilerError
from torch_mlir.extras.fx_importer import FxImporter, FxImporterHooks

from .errors import CompilationError
from .model_import.exported import decompose
from .model_import.literals import BufferLiterals
from .pooling_pass.lowering import lower_pooling
from .toolchain.pipeline import BACKEND_TO_LINALG, FX_TO_BACKEND, run_passes

__all__ = ["OutputType", "export_and_import", "stateless_fx_import"]

# TOSA and StableHLO have no place for linalg, so their pooling stays torch-mlir's.
_OTHER_DIALECTS = (OutputType.TOSA, OutputType.STABLEHLO)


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
    decomposition_table: dict[torch._ops.OperatorBase, Callable[..., Any]] | None = None,
    func_name: str = "main",
    enable_graph_printing: bool = False,
    verbose: bool = False,
    enable_ir_printing: bool = False,
    backend_legal_ops: list[str] | None = None,
    allow_non_finites: bool = True,
    **kwargs: Any,
) -> ir.Module:
    """Export `f` and import it.

    "raw" output has the pooling ops intact, ready for `lower_pooling`. In "torch" and
    "linalg-on-tensors" output they are lowered.
    """
    output_type = OutputType.get(output_type)
    if not isinstance(f, ExportedProgram):
        f = torch.export.export(f, args, kwargs, dynamic_shapes=dynamic_shapes, strict=strict)
    if output_type not in _OTHER_DIALECTS:
        f, decomposition_table = decompose(f, decomposition_table), {}
    module = torch_mlir.fx.export_and_import(
        f,
        fx_importer=fx_importer,
        experimental_support_mutation=experimental_support_mutation,
        import_symbolic_shape_expressions=import_symbolic_shape_expressions,
        hooks=BufferLiterals(hooks),
        decomposition_table=decomposition_table,
        func_name=func_name,
        enable_graph_printing=enable_graph_printing,
    )
    return _lower(
        module, output_type, verbose, enable_ir_printing, backend_legal_ops, allow_non_finites
    )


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
) -> ir.Module:
    """Import a graph that has no parameters. Output types are as for `export_and_import`."""
    output_type = OutputType.get(output_type)
    module = torch_mlir.fx.stateless_fx_import(
        gm,
        fx_importer=fx_importer,
        hooks=BufferLiterals(hooks),
        model_name=model_name,
        enable_graph_printing=enable_graph_printing,
    )
    return _lower(
        module, output_type, verbose, enable_ir_printing, backend_legal_ops, allow_non_finites
    )


def _lower(
    module: ir.Module,
    output_type: OutputType,
    verbose: bool,
    enable_ir_printing: bool,
    backend_legal_ops: list[str] | None,
    allow_non_finites: bool,
) -> ir.Module:
    is_ours = output_type in (OutputType.TORCH, OutputType.LINALG_ON_TENSORS)
    if is_ours:
        lower_pooling(module)
    if is_ours and not (verbose or enable_ir_printing):
        # torch-mlir would print all the weights before each pipeline, in case that one fails.
        passes = FX_TO_BACKEND
        if backend_legal_ops:
            passes += f"{{backend-legal-ops={','.join(backend_legal_ops)}}}"
        if output_type is OutputType.LINALG_ON_TENSORS:
            passes += f",{BACKEND_TO_LINALG}{{allow-non-finites={allow_non_finites}}}"
        try:
            run_passes(module, passes, "torch-mlir's lowering of the other ops")
        except CompilationError as error:
            raise TorchMlirCompilerError(str(error)) from None
        return module
    return torch_mlir.fx._module_lowering(
        verbose,
        enable_ir_printing,
        output_type,
        module,
        torch_mlir.fx.FxImportOptions(backend_legal_ops=backend_legal_ops),
        torch_mlir.fx.BackendLoweringOptions(allow_non_finites=allow_non_finites),
    )
