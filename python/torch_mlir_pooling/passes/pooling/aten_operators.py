"""Reading ATen's pooling ops, on plain tensors and on quantized ones."""

from dataclasses import replace

from torch_mlir import ir

from ...emitters.linalg.tensors import row_major
from ...errors import UnsupportedPoolingError
from ...ops.elements import Element
from ...ops.frontends import aten, quantization
from ...ops.frontends.call import TensorSpec
from ...ops.pooling import Pooling
from ..groups import Group, Scaling, in_order, ordered_results
from ..mlir.torch_values import QUANTIZED, argument, constant, declared, name_of, producer
from .onnx_operators import onnx_opset

PREFIX = "torch.aten."
MAKE_QUANTIZED = "torch.aten._make_per_tensor_quantized_tensor"
QUANTIZE = "torch.aten.quantize_per_tensor"

# On a quantized tensor, these ops and the pooling ops give their result the input's scaling.
_KEEP_SCALING = {
    *aten.OPS,
    *("alias", "clone", "contiguous", "detach", "relu", "slice.Tensor", "select.int"),
    *("permute", "transpose.int", "view", "reshape", "flatten.using_ints", "unflatten.int"),
    *("squeeze", "squeeze.dim", "unsqueeze"),
}
# The search for a scaling passes at most this many ops, which keeps the pass's time linear.
_FARTHEST_SCALING = 64


def read_aten(op: ir.Operation, indices: bool) -> Group[Pooling]:
    """Describe one of `aten.OPS`. `indices` says whether anything reads a second result."""
    name = name_of(op).removeprefix(PREFIX)
    arguments = [argument(operand) for operand in op.operands]
    stored, pools_forward = None, "backward" not in name and "unpool" not in name
    if pools_forward and arguments and isinstance(source := arguments[0], TensorSpec):
        stored = QUANTIZED.get(str(source.element))
        if stored:
            arguments[0] = replace(source, element=Element.F32 if "avg" in name else stored)
    match = aten.describe(name, arguments, indices=indices, from_onnx=onnx_opset(op) is not None)
    operands = tuple(in_order(op.operands[position]) for position in match.operands)
    if "backward" in name:
        # A gradient takes only the shape of its second operand, but that keeps a permute alive.
        operands += (in_order(op.operands[1]),)
    results = ordered_results(op, match.pooling, row_major(match.pooling.result_shape))
    group = Group(op, match.pooling, match.rules, operands, operands, results)
    return _on_stored_integers(group, stored) if stored else group


def scaling_of(tensor: ir.Value) -> Scaling | None:
    """The scaling of a quantized tensor, if the op that gave it one can be found."""
    for _ in range(_FARTHEST_SCALING):
        op = producer(tensor)
        if op is None or not len(op.operands):
            return None
        if op.name in (MAKE_QUANTIZED, QUANTIZE):
            return Scaling(op.operands[1], op.operands[2])
        if name_of(op).removeprefix(PREFIX) not in _KEEP_SCALING:
            return None
        tensor = op.operands[0]
    return None


def _on_stored_integers(group: Group[Pooling], stored: Element) -> Group[Pooling]:
    """PyTorch pools the integers of a quantized tensor, and the result keeps their scaling."""
    source, (result, *indices) = group.operands[0].value, group.results
    if declared(result.value)[1] != declared(source)[1] or declared(result.value)[0] is None:
        raise UnsupportedPoolingError(
            f"result 0 has type {result.value.type}, but must have a known rank and the input's "
            f"element type {declared(source)[1]}"
        )
    pooling, scaling = group.description, scaling_of(source)
    if pooling.average:
        zero_point = constant(scaling.zero_point) if scaling else None
        pooling = quantization.average_of_stored(pooling, stored, zero_point)
    return replace(group, description=pooling, results=(replace(result, scaling=scaling), *indices))
