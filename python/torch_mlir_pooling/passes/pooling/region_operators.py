"""Reading the ops of region pooling, which take in no neighbour."""

from typing import Any

from torch_mlir import ir

from ...ops.frontends import region_ops
from ...ops.frontends.onnx import Node
from ...ops.regions import RegionPooling
from ...ops.rules import Rules
from ..groups import Group, OrderedTensor, in_order
from ..mlir.torch_values import argument, constant, name_of
from .onnx_operators import PREFIX, onnx_attributes, onnx_inputs, onnx_opset

# Each op, with the number of its results.
REGION_OPS = {
    **{
        f"torch.torchvision.{name}": 1 + (name == "roi_pool") for name in region_ops.TORCHVISION_OPS
    },
    **{PREFIX + name: 1 for name in region_ops.ONNX_OPS},
}


def read_regions(op: ir.Operation, indices: bool) -> Group[RegionPooling]:
    """Describe one of `REGION_OPS`. `indices` says whether anything reads a second result."""
    name, rules = name_of(op).rpartition(".")[2], Rules()
    if name in region_ops.ONNX_OPS:
        node = Node(name, onnx_inputs(op), onnx_attributes(op), opset=onnx_opset(op))
        regions = region_ops.describe_onnx(node, rules)
    else:
        arguments = list(map(_argument, op.operands))
        regions = region_ops.describe_torchvision(name, arguments, indices, rules)
    operands = tuple(map(in_order, list(op.operands)[: len(regions.operand_shapes)]))
    results = list(op.results)[: len(regions.result_elements)]
    ordered = tuple(OrderedTensor(result, operands[0].order) for result in results)
    return Group(op, regions, rules, operands, operands, ordered)


def _argument(value: ir.Value) -> Any:
    number = constant(value)
    return number if isinstance(number, float) else argument(value)
