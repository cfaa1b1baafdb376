"""Working out at compile time the tensors that depend on no input. No IR is created."""

from collections.abc import Callable
from typing import Any

import ml_dtypes  # noqa: F401 (it teaches NumPy the name bfloat16)
import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir

from ..ops.elements import Element
from .mlir.torch_values import LITERALS, argument, constant, declared, literal, name_of, producer
from .pooling.onnx_operators import onnx_attributes

_RESHAPES = ("view", "reshape", "_unsafe_view", "unsqueeze", "squeeze", "squeeze.dim", "clone")
# Each takes the op and its tensors. The result is then given the op's type and shape.
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "torch.aten.sqrt": lambda op, x: np.sqrt(x),
    "torch.aten.rsqrt": lambda op, x: 1 / np.sqrt(x),
    "torch.aten.reciprocal": lambda op, x: 1 / x,
    "torch.aten.neg": lambda op, x: -x,
    "torch.aten.add.Scalar": lambda op, x: x + _number(op, 1) * _number(op, 2),
    "torch.aten.mul.Scalar": lambda op, x: x * _number(op, 1),
    "torch.aten.add.Tensor": lambda op, x, y: x + y * _number(op, 2),
    "torch.aten.sub.Tensor": lambda op, x, y: x - y * _number(op, 2),
    "torch.aten.mul.Tensor": lambda op, x, y: x * y,
    "torch.aten.div.Tensor": lambda op, x, y: x / y,
    # As in a convolution with `weight_norm`.
    "torch.aten.linalg_vector_norm": lambda op, x: _norm(
        x, _number(op, 1), argument(op.operands[2])
    ),
    "onnx.Mul": lambda op, x, y: x * y,
}
_FUNCTIONS = _ARITHMETIC | {
    **{f"torch.aten.{name}": lambda op, x: x for name in (*_RESHAPES, "to.dtype", "_to_copy")},
    "torch.prims.convert_element_type": lambda op, x: x,
    "torch.aten.permute": lambda op, x: x.transpose(argument(op.operands[1])),
    "onnx.Identity": lambda op, x: x,
    "onnx.Cast": lambda op, x: x,
    "onnx.Transpose": lambda op, x: x.transpose(onnx_attributes(op).get("perm")),
}
# The ops that do nothing but make a value, and so can go once nothing reads it.
PURE_OPS = {*LITERALS, *_FUNCTIONS}
# A longer chain is not followed, which keeps the pass's time linear.
_DEEPEST = 12


def evaluate(value: ir.Value) -> NDArray[Any] | None:
    """The elements of a constant tensor, or None."""
    return _evaluated(value) if _is_constant(value, _DEEPEST) else None


def _number(op: ir.Operation, position: int) -> Any:
    return constant(op.operands[position])


def _norm(x: NDArray[Any], order: float, axes: Any) -> Any:
    if order != 2 or not isinstance(axes, list | None):
        return None
    return np.sqrt(np.square(x, dtype=np.float64).sum(tuple(axes) if axes else None))


def _tensors(op: ir.Operation) -> list[ir.Value]:
    return [operand for operand in op.operands if declared(operand)[1] is not None]


def _is_constant(value: ir.Value, depth: int) -> bool:
    op, (shape, element) = producer(value), declared(value)
    if op is None or shape is None or None in shape or not depth:
        return False
    if not isinstance(element, Element):
        return False
    if (name := name_of(op)) in LITERALS:
        return True
    numbers = (v for v in op.operands if str(v.type) in ("!torch.int", "!torch.float"))
    is_known = name in _FUNCTIONS and all(constant(number) is not None for number in numbers)
    return is_known and all(_is_constant(tensor, depth - 1) for tensor in _tensors(op))


def _evaluated(value: ir.Value) -> NDArray[Any] | None:
    op, (shape, element) = value.owner.operation, declared(value)
    assert isinstance(element, Element)
    with np.errstate(all="ignore"):
        found = literal(value) if name_of(op) in LITERALS else _computed(op, element)
        sizes = [size or 0 for size in shape or ()]
        is_whole = found is not None and np.size(found) == np.prod(sizes)
        return _cast(found, element).reshape(sizes) if is_whole else None


def _computed(op: ir.Operation, element: Element) -> Any:
    """PyTorch computes in the result's type, where NumPy would choose one by the operands'."""
    operands = [known for known in map(_evaluated, _tensors(op)) if known is not None]
    if len(operands) < len(_tensors(op)):
        return None
    if name_of(op) in _ARITHMETIC:
        wide = element.widened if element.is_float else Element.I64
        operands = [_cast(operand, wide) for operand in operands]
    return _FUNCTIONS[name_of(op)](op, *operands)


def _cast(values: Any, element: Element) -> NDArray[Any]:
    """A negative float wraps round in an unsigned type, as it does in PyTorch."""
    values = np.asarray(values)
    wraps = values.dtype.kind == "f" and element is Element.U8
    return np.asarray(values.astype(np.int64) if wraps else values, str(element))
