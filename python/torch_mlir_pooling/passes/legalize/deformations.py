"""A deformable convolution, as its samples and a convolution of one tap over those."""

from typing import Any

from torch_mlir import ir

from ...emitters.deformation import emit_deformed_taps
from ...ops.frontends.deformation import describe_deformation
from ...ops.rules import Rules
from ..bridge import Bridge
from ..groups import Group, in_order
from ..mlir.torch_builder import aten, element_of, rewriting
from ..mlir.torch_dialect import from_builtin_tensor, value_tensor_type
from ..mlir.torch_values import argument, name_of
from ..pooling.onnx_operators import onnx_attributes, optional_operand
from ..selection import known_tensor, located_refusals


@rewriting("torch.torchvision.deform_conv2d", "onnx.DeformConv")
def lower_deformable_convolutions(op: ir.Operation) -> list[ir.Value]:
    """torch-mlir has the op, from torchvision and from ONNX, but no lowering for it."""
    source, weight, offsets, *_ = op.operands
    if name_of(op) == "onnx.DeformConv":
        bias, mask, given = optional_operand(op, 3), optional_operand(op, 4), onnx_attributes(op)
    else:
        *steps, groups, offset_groups, has_mask = list[Any](map(argument, op.operands[5:]))
        bias, mask = op.operands[4], op.operands[3] if has_mask else None
        given = {"strides": steps[:2], "pads": steps[2:4] * 2, "dilations": steps[4:]}
        given |= {"group": groups, "offset_group": offset_groups}
    values, rules = list(filter(None, (source, offsets, mask))), Rules()
    with located_refusals(op):
        *tensors, kernel = (known_tensor(value, "an operand") for value in (*values, weight))
        taps = describe_deformation(tensors, kernel, given, rules)
    operands = tuple(map(in_order, values))
    bridge = Bridge(Group(op, taps, rules, operands, operands, ()))
    taps = bridge.checked(taps)
    samples = emit_deformed_taps(taps, list(map(bridge.operand, operands, taps.operand_shapes)))
    element, ones = element_of(source), [1] * len(taps.axes)
    columns = from_builtin_tensor(samples.value, value_tensor_type(samples.shape, element))
    shape = [kernel.shape[0], kernel.shape[1] * taps.taps, *ones]
    matrix, zeros = aten("view", value_tensor_type(shape, element), weight, shape), [0] * len(ones)
    arguments = bias, ones, zeros, ones, False, zeros, given.get("group", 1)
    return [aten("convolution", op.result.type, columns, matrix, *arguments)]
