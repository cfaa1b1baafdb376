"""An op whose result is empty, as a constant. torch-mlir divides by zero on a view of one."""

from torch_mlir import ir

from ...mlir.torch_values import name_of
from ...mlir.traversal import find_ops
from .torch_builder import DTYPES, aten, element_of, replace_each, shape_of


def drop_empty_results(module: ir.Module) -> None:
    replace_each(find_ops(module.operation, _gives_nothing), _empty)


def _gives_nothing(op: ir.Operation) -> bool:
    if not name_of(op).startswith(("torch.aten.", "torch.prims.")) or len(op.results) != 1:
        return False
    shape = shape_of(op.result)
    return 0 in shape and None not in shape and element_of(op.result) in DTYPES


def _empty(op: ir.Operation) -> list[ir.Value]:
    sizes, dtype = shape_of(op.result), DTYPES[element_of(op.result)]
    return [aten("zeros", op.result.type, sizes, dtype, None, None, None)]
