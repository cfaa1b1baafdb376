"""What the whole-graph backends read from a module's entry function."""

from typing import Any

import numpy as np
from torch_mlir import ir

from ..errors import CompilationError


def entry_function(module: ir.Module) -> ir.OpView:
    for op in module.body.operations:
        if op.operation.name == "func.func" and "sym_visibility" not in op.attributes:
            return op
    raise CompilationError("the module has no public function to run")


def storage_dtype(element: ir.Type) -> np.dtype[Any]:
    """A NumPy type of the same width; the caller knows what the bits mean."""
    if isinstance(element, ir.ComplexType):
        return np.dtype(f"c{element.element_type.width // 4}")
    return np.dtype(f"i{max(element.width // 8, 1)}")
