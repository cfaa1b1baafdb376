"""Naming the first node that torch-mlir would misread. Those after it would fail in its wake."""

from onnx import AttributeProto, GraphProto, ModelProto, TensorProto, TypeProto

from ...errors import CompilationError
from .domains import is_foreign
from .expansion import Expansion, Scope
from .graphs import graphs, is_our_pooling, nodes, opset_of
from .narrow_types import SIGNED

# torch-mlir aborts on the other types, or converts them by rules that are not ONNX's.
_ELEMENTS = {
    *(TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.FLOAT, TensorProto.DOUBLE),
    *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
    *(TensorProto.BOOL, TensorProto.UINT8, *SIGNED),
}


def refuse_unknown_ops(model: ModelProto) -> None:
    read = {name for node in nodes(model.graph) for name in node.input if name}
    read.update(info.name for graph in graphs(model.graph) for info in graph.output)

    def visit(graph: GraphProto, outer: Scope) -> bool:
        scope = outer.inside(graph)
        for node in graph.node:
            bodies = (a.g for a in node.attribute if a.type == AttributeProto.GRAPH)
            if not all(visit(body, scope) for body in bodies):
                return False
            refuse = Expansion(node, scope).refuse
            if is_foreign(node):
                refuse(f"neither the pass nor torch-mlir has this op of the domain '{node.domain}'")
            for name in filter(read.__contains__, (*node.input, *node.output)):
                if reason := _fault_of(scope.types.get(name, TypeProto())):
                    if is_our_pooling(node):
                        return False  # The pass has more to say about it.
                    refuse(f"'{name}' {reason}")
        return True

    if not visit(model.graph, Scope(opset_of(model))):
        return
    for info in (*model.graph.input, *model.graph.output):
        is_tensor = info.type.HasField("tensor_type")
        if reason := _fault_of(info.type) if is_tensor else "is not a tensor, but must be":
            raise CompilationError(f"the model's input or output '{info.name}' {reason}")


def _fault_of(kind: TypeProto) -> str:
    if not kind.WhichOneof("value"):
        return "has no type: ONNX cannot infer it, and the model does not state it"
    if not kind.HasField("tensor_type"):
        return ""
    if (element := kind.tensor_type.elem_type) not in _ELEMENTS:
        return f"has the type {TensorProto.DataType.Name(element).lower()}, which torch-mlir lacks"
    if not kind.tensor_type.HasField("shape"):
        return "has no known rank: ONNX cannot infer it, and the model does not state it"
    return ""
