"""Finding ops in IR."""

from collections.abc import Callable

from torch_mlir import ir


def find_ops(root: ir.Operation, wanted: Callable[[ir.Operation], bool]) -> list[ir.Operation]:
    """The wanted ops under `root`, in program order. The caller is free to rewrite them."""
    found = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if wanted(op):
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.walk(visit)
    return found
