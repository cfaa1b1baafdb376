"""MLIR contexts that hold the dialects which the project emits."""

from torch_mlir import ir
from torch_mlir.dialects import torch
from torch_mlir.passmanager import PassManager


def load_dialects(context: ir.Context) -> None:
    """Load the dialects that the pass emits."""
    torch.register_dialect(context)
    # IREE's dialects are not in this build of MLIR.
    context.allow_unregistered_dialects = True
    if not context.is_dialect_loaded("torch_c"):
        # The bindings cannot load `torch_c`, but a pass that depends on it does.
        with context, ir.Location.unknown():
            loader = PassManager.parse("builtin.module(torch-func-backend-type-conversion)")
            loader.run(ir.Module.create().operation)


def new_context() -> ir.Context:
    context = ir.Context()
    # One function leaves MLIR's thread pool nothing to do, and a pool does not survive a fork.
    context.enable_multithreading(False)
    load_dialects(context)
    return context
