"""What the whole-graph backends exchange with their callers."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from ..errors import CompilationError

# A contiguous array or a scalar. Only an array's element width matters, so bf16 needs no dtype.
Operand: TypeAlias = NDArray[Any] | int | float
Executable: TypeAlias = Callable[[Sequence[Operand]], list[Operand]]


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
