"""Reading a Torch or ONNX convolution. No IR is created."""

from typing import Any

from torch_mlir import ir

from ...errors import UnsupportedPoolingError
from ...ops.convolution import Convolution
from ...ops.frontends import convolution_arguments as frontend
from ...ops.frontends.call import Opaque, TensorSpec
from ...ops.rules import Rules
from ..groups import Group, OrderedTensor, in_order
from ..mlir.mutations import Writes
from ..mlir.torch_dialect import is_value_tensor
from ..mlir.torch_values import argument, declared, name_of, tensor_spec, text_constant
from ..pooling.onnx_operators import onnx_attributes, optional_operand

_OPS = {
    **{f"torch.aten.{name}": name for name in frontend.ATEN_OPS},
    **{f"onnx.{name}": name for name in frontend.ONNX_OPS},
}


def is_convolution(op: ir.Operation) -> bool:
    return name_of(op) in _OPS


def is_conv3d(op: ir.Operation) -> bool:
    if not is_convolution(op):
        return False
    ranks = [len(declared(operand)[0] or ()) for operand in list(op.operands)[:2]]
    return "3d" in name_of(op) or 5 in ranks


def read_convolution(
    op: ir.Operation, writes: Writes, source: TensorSpec | None = None
) -> Group[Convolution]:
    """Raises a `PoolingError` with the reason if the op is invalid, or is not one that we take.

    `source` takes the place of the op's input, if its sizes are to be read elsewhere.
    """
    if writes.changes_a_list_of(op):
        raise UnsupportedPoolingError("it takes a list that another op changes")
    name, rules = _OPS[name_of(op)], Rules()
    rules.require(len(op.operands) >= 2 and len(op.results) == 1, "it needs an input and a weight")
    values = list(op.operands)[: 2 if optional_operand(op, 2) is None else 3]
    specs: list[TensorSpec | Opaque] = list(map(tensor_spec, values))
    specs[0] = source or specs[0]
    convolution = frontend.describe(name, specs, _arguments(op, name, rules), rules)
    _check_result(op.result, convolution, rules)
    operands = tuple(map(in_order, values))
    result = OrderedTensor(op.result, operands[0].order)
    return Group(op, convolution, rules, operands, operands, (result,))


def _arguments(op: ir.Operation, name: str, rules: Rules) -> dict[str, Any]:
    if name in frontend.ONNX_OPS:
        return onnx_attributes(op)
    names = frontend.ATEN_OPS[name]
    rules.require(len(op.operands) >= 3 + len(names), f"it needs the arguments {', '.join(names)}")
    given = zip(names, list(op.operands)[3:], strict=False)
    return {key: text_constant(value) or argument(value) for key, value in given}


def _check_result(result: ir.Value, convolution: Convolution, rules: Rules) -> None:
    (shape, element), expected = declared(result), convolution.result_shape
    rules.require(
        is_value_tensor(result.type) and element in (None, convolution.element),
        f"the result has type {result.type}, but must be a value tensor of {convolution.element}",
    )
    if shape is not None:
        rules.require(
            len(shape) == len(expected),
            f"the result has rank {len(shape)}, but must have {len(expected)}",
        )
        stated = [expected[n] if size is None else size for n, size in enumerate(shape)]
        rules.same_shape("the result", stated, expected)
