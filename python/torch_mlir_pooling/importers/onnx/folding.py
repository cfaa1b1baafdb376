"""Computing what is constant in an ONNX model, with onnxscript's optimizer.

Exporters leave shape arithmetic in the graph, and neither shape inference nor torch-mlir sees
through it. Weights that are cast or transposed first become plain weights, which a kernel can pack.
"""

import math

import numpy as np
import onnx_ir
from onnx import ModelProto, TensorProto
from onnx_ir.passes import common
from onnxscript import optimizer

from .graphs import attributes_of, is_our_pooling, nodes
from .light_model import MOST_SHAPE_TENSOR_ELEMENTS, LightModel
from .shapes import infer_types

# ONNX's reference code does the computing. For these ops it is a call of NumPy.
_FOLDED = frozenset(
    """Abs Add And Cast Ceil Clip Concat ConstantOfShape Cos CumSum Div Equal Exp Expand EyeLike
    Flatten Floor Gather GatherElements Greater GreaterOrEqual IsNaN Less LessOrEqual Log Max Min
    Mod Mul Neg NonZero Not Or Pad Pow QuantizeLinear Range Reciprocal ReduceL2 ReduceMax ReduceMin
    ReduceProd ReduceSum Reshape Round ScatterND Sign Sin Slice Sqrt Squeeze Sub Tile Transpose
    Trilu Unsqueeze Where Xor""".split()  # noqa: SIM905
)
# A result that is larger than this, and than each operand, is left for run time.
_MOST_NEW_ELEMENTS = 1 << 18
_HIDDEN = "hidden."


def settle(model: LightModel) -> None:
    """Fold the constants and infer the types, each of which helps the other."""
    infer_types(model.proto)
    while True:
        is_held_up = _hide_rounding_pools(model.proto)
        has_folded = _fold(model)
        for node in nodes(model.proto.graph):
            node.op_type = node.op_type.removeprefix(_HIDDEN)
        if not has_folded:
            return
        infer_types(model.proto)
        if not (is_held_up or any(node.op_type == "Shape" for node in nodes(model.proto.graph))):
            return


def _hide_rounding_pools(model: ModelProto) -> bool:
    """The optimizer infers shapes as it goes, but only `infer_types` has them right for these."""
    pools = filter(is_our_pooling, nodes(model.graph))
    rounding = [node for node in pools if attributes_of(node).get("ceil_mode")]
    for node in rounding:
        node.op_type = _HIDDEN + node.op_type
    return bool(rounding)


def _fold(model: LightModel) -> bool:
    """Says whether anything changed."""
    editable = onnx_ir.from_proto(model.proto)
    graph = editable.graph
    for value in [value for value in graph.inputs if value.name in model.weights]:
        graph.inputs.remove(value)
        value.const_value = onnx_ir.serde.deserialize_tensor(model.weights[str(value.name)])
        graph.register_initializer(value)
    with np.errstate(all="ignore"):
        folded = optimizer.fold_constants(
            editable,
            onnx_shape_inference=True,
            output_size_limit=np.iinfo(np.int64).max,
            should_fold=_should_fold,
        )
    common.LiftConstantsToInitializersPass(size_limit=MOST_SHAPE_TENSOR_ELEMENTS)(editable)
    common.RemoveUnusedNodesPass()(editable)
    stored = [_stored(graph.initializers.pop(name)) for name in list(graph.initializers)]
    model.proto, model.weights = onnx_ir.to_proto(editable), {}
    for tensor in stored:
        model.store(tensor)
    return bool(folded.modified)


def _stored(value: onnx_ir.Value) -> TensorProto:
    tensor = value.const_value
    assert tensor is not None
    if isinstance(tensor, onnx_ir.serde.TensorProtoTensor) and tensor.name == value.name:
        return tensor.raw  # Not copied, and so not renamed either: it may be the caller's.
    copy = onnx_ir.serde.serialize_tensor(tensor)
    copy.name = value.name or ""
    return copy


def _should_fold(node: onnx_ir.Node) -> bool:
    if node.domain or node.op_type not in _FOLDED:
        return False
    operands = [value.const_value for value in node.inputs if value and value.const_value]
    largest, result = max((tensor.size for tensor in operands), default=0), node.outputs[0]
    if node.op_type == "Cast" and largest > 1 and operands[0].dtype.itemsize <= 1:
        # Quantized weights stay small.
        return operands[0].dtype == onnx_ir.DataType.BOOL
    if result.shape is None or not result.shape.is_static():
        return node.op_type not in ("ConstantOfShape", "Expand", "Range", "Tile")
    return math.prod(result.shape.numpy()) <= max(_MOST_NEW_ELEMENTS, largest)
