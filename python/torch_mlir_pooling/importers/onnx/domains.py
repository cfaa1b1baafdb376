"""An ONNX op is its domain and its name, but torch-mlir's importer keeps only the name."""

from onnx import ModelProto, NodeProto

from ...errors import CompilationError, UnsupportedPoolingError
from .graphs import MICROSOFT, full_name, graphs, is_our_pooling, nodes

# These ops of ONNX Runtime's mean what the standard ops of their names mean.
_AS_STANDARD = ("QuantizeLinear", "DequantizeLinear", "GatherND", "GridSample", "Range", "Trilu")
# torch-mlir knows these ops of ONNX Runtime's by their names alone.
_LOWERED_BY_TORCH_MLIR = (
    "FusedMatMul",
    "Gelu",
    "GroupQueryAttention",
    "RotaryEmbedding",
    "SkipSimplifiedLayerNormalization",
)


def adopt_standard_ops(model: ModelProto) -> None:
    for node in nodes(model.graph):
        if node.domain == MICROSOFT and node.op_type in _AS_STANDARD:
            node.domain = ""


def is_foreign(node: NodeProto) -> bool:
    """Whether the node's name alone would stand for another op, or for none."""
    if node.domain == MICROSOFT:
        return not (is_our_pooling(node) or node.op_type in _LOWERED_BY_TORCH_MLIR)
    return bool(node.domain)


def refuse_unknown_ops(model: ModelProto) -> None:
    """Name the first op that cannot be lowered. The ops after it would fail for want of a type."""
    infos = (info for graph in graphs(model.graph) for info in (*graph.value_info, *graph.output))
    typed = {info.name for info in infos if info.type.WhichOneof("value")}
    read = {name for node in nodes(model.graph) for name in node.input if name}
    read.update(info.name for graph in graphs(model.graph) for info in graph.output)
    for node in nodes(model.graph):
        if is_foreign(node):
            reason = f"neither the pass nor torch-mlir has this op of the domain '{node.domain}'"
        elif typed.issuperset(read.intersection(node.output)):
            continue
        elif is_our_pooling(node):
            return  # The pass has more to say about why it has no type.
        else:
            reason = "ONNX cannot infer the type of its result, and the model does not state it"
        error = UnsupportedPoolingError if "pool" in node.op_type.lower() else CompilationError
        raise error(f"{node.name}: error: '{full_name(node)}' op is not lowered: {reason}")
