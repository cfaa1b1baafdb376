"""The route from imported IR to linalg on tensors, and running stock passes."""

from torch_mlir import ir
from torch_mlir.passmanager import PassManager

from ...errors import CompilationError
from .diagnostics import location_text
from .dispatches import dispatches_set_aside

FX_TO_BACKEND = (
    "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline"
)
ONNX_TO_BACKEND = "torch-onnx-to-torch-backend-pipeline"
BACKEND_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"


def run_passes(module: ir.Module, passes: str, purpose: str) -> None:
    """Run stock passes on `module`. A failure names the ops that the passes complained of."""
    with module.context, dispatches_set_aside(module):
        try:
            PassManager.parse(f"builtin.module({passes})").run(module.operation)
        except ir.MLIRError as error:
            raise CompilationError(f"{purpose} failed:\n{describe_failure(error)}") from None


def describe_failure(error: ir.MLIRError) -> str:
    lines = [
        f"{location_text(found.location)}: error: {found.message[:600]}"
        for found in error.error_diagnostics
    ]
    return "\n".join(lines) or str(error)


def to_linalg(module: ir.Module, to_backend: str) -> None:
    """Lower what is left of an imported module once its pooling ops are gone."""
    run_passes(
        module, f"{to_backend},{BACKEND_TO_LINALG}", "torch-mlir's lowering of the other ops"
    )
