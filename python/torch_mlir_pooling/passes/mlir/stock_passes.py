"""The route from imported IR to linalg on tensors, and running stock passes."""

from torch_mlir import ir
from torch_mlir.dialects import torch
from torch_mlir.passmanager import PassManager

from ...errors import CompilationError
from .blame import explain
from .child_process import Failure, run_in_child
from .diagnostics import location_text, with_op_name
from .dispatches import dispatches_set_aside
from .resources import is_large, weights_set_aside
from .torch_values import name_of
from .traversal import find_ops

FX_TO_BACKEND = (
    "func.func(torch-match-quantized-custom-ops),torchdynamo-export-to-torch-backend-pipeline"
)
ONNX_TO_BACKEND = "torch-onnx-to-torch-backend-pipeline"
BACKEND_TO_LINALG = "torch-backend-to-linalg-on-tensors-backend-pipeline"


def run_passes(module: ir.Module, passes: str, purpose: str) -> None:
    """Run stock passes on `module`. A failure names the ops at fault.

    torch-mlir's pipelines run in a child process, so no op of the module outlives them.
    """
    with module.context, dispatches_set_aside(module):
        if any(name in passes for name in (FX_TO_BACKEND, ONNX_TO_BACKEND, BACKEND_TO_LINALG)):
            _run_apart(module, passes, purpose)
            return
        try:
            PassManager.parse(f"builtin.module({passes})").run(module.operation)
        except ir.MLIRError as error:
            raise CompilationError(f"{purpose} failed:\n{describe_failure(error)}") from None


def _run_apart(module: ir.Module, passes: str, purpose: str) -> None:
    for op in find_ops(module.operation, lambda op: name_of(op).startswith("onnx.")):
        op.location = with_op_name(op.location, name_of(op))
        _make_weight_a_literal(op)
    with weights_set_aside(module):
        outcome = run_in_child(module.operation, passes)
        if isinstance(outcome, Failure):
            raise CompilationError(f"{purpose} {explain(outcome, module, passes)}")
        for op in list(module.body.operations):
            op.erase()
        for op in list(outcome.body.operations):
            module.body.append(op)


def _make_weight_a_literal(op: ir.Operation) -> None:
    """torch-mlir would copy an ONNX constant into the context, or take one set aside for zeros."""
    if name_of(op) != "onnx.Constant" or "torch.onnx.value" not in op.attributes:
        return
    weight = op.attributes["torch.onnx.value"]
    if is_large(weight) and isinstance(weight.type.element_type, ir.FloatType):
        with ir.InsertionPoint(op), op.location:
            literal = torch.ValueTensorLiteralOp(weight, results=[op.result.type])
        op.result.replace_all_uses_with(literal.result)
        op.erase()


def describe_failure(error: ir.MLIRError) -> str:
    lines = [
        f"{location_text(found.location)}: error: {found.message[:600]}"
        for found in error.error_diagnostics
    ]
    return "\n".join(lines) or str(error)
