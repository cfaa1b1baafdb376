"""Hiding an operand from those of torch-mlir's folders that are wrong.

On a constant tensor they misread a scalar of the other kind, or crash, and they round negative
quotients and remainders wrongly. They also take `x == x` to be true, though it is not for NaN.
"""

from torch_mlir import ir
from torch_mlir.dialects import linalg

from ...emitters.linalg.tensors import Tensor
from ..mlir.torch_builder import FLOATS, builtin, element_of, rewriting
from ..mlir.torch_dialect import from_builtin_tensor, is_value_tensor
from ..mlir.torch_values import name_of

_HIDES = "pooling.hides_operand"
_COMPARISONS = [f"{name}.Scalar" for name in ("eq", "ne", "lt", "le", "gt", "ge")]
_DIVISIONS = ["div.Scalar_mode", "div.Tensor_mode", "remainder.Scalar", "remainder.Tensor"]
_OPS = {"onnx.Equal", *(f"torch.aten.{name}" for name in ("eq.Tensor", *_COMPARISONS, *_DIVISIONS))}


@rewriting(*_OPS)
def prevent_wrong_folds(op: ir.Operation) -> None:
    element = element_of(op.operands[0])
    # ONNX's shapes depend on the folding of integers.
    if element in FLOATS or not (name_of(op) == "onnx.Equal" or element.startswith("!")):
        _hide(op, 0)


@rewriting("torch.prim.If.yield")
def keep_branches(op: ir.Operation) -> None:
    """A branch that only hands a tensor on becomes a choice, which torch-mlir cannot convert."""
    for position, value in enumerate(op.operands):
        if is_value_tensor(value.type):
            _hide(op, position)


def _hide(op: ir.Operation, position: int) -> None:
    source = builtin(value := op.operands[position])
    copy = linalg.CopyOp([source.type], [source], [Tensor.of(source).blank().value])
    linalg.fill_builtin_region(copy.operation)
    copy.attributes[_HIDES] = ir.UnitAttr.get()
    op.operands[position] = from_builtin_tensor(copy.results[0], value.type)


@rewriting(where=lambda op: _HIDES in op.attributes)
def reveal_operands(copy: ir.Operation) -> list[ir.Value]:
    return [copy.operands[0]]
