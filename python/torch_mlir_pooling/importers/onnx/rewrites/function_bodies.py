"""An op that ONNX defines by other ops is those ops."""

from typing import Any

import onnx.compose
import onnx.defs
import onnx.inliner
import onnx_ir
from onnx import TensorProto, ValueInfoProto, helper

from ..expansion import Expansion, Tensor
from ..graphs import full_name
from ..shapes import node_proto, type_proto
from ..transcription import Body

# The passes know these by name, or torch-mlir has them right in a faster or more accurate form.
_KEPT = frozenset(
    """Clip Gelu Gemm GreaterOrEqual GroupNormalization HardSigmoid HardSwish LayerNormalization
    LeakyRelu LessOrEqual LogSoftmax PRelu Range Relu Softmax""".split()  # noqa: SIM905
)
_HALVES = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
# Each becomes several ops, by its body or by a rule, and half types would overflow between those.
_SUMMING = frozenset(
    """GRU LpNormalization LRN LSTM MeanVarianceNormalization ReduceL1 ReduceL2 ReduceLogSum
    ReduceLogSumExp ReduceSumSquare RNN""".split()  # noqa: SIM905
)


def in_single_precision(new: Expansion) -> list[Tensor] | None:
    if full_name(new.node) not in _SUMMING or (element := new.input(0).element) not in _HALVES:
        return None
    wide = [x.cast() if x and x.element == element else x for x in new.inputs]
    return [result.cast(element) for result in new.respelled_many(*wide)]


def function_body(new: Expansion) -> list[Tensor] | None:
    op, opset = new.node.op_type, new.scope.opset
    if new.node.domain or op in _KEPT or not onnx.defs.has(op, opset) or new.node.doc_string:
        return None
    schema: Any = onnx.defs.get_schema(op, opset)
    if not (schema.has_function or schema.has_context_dependent_function):
        return None
    node = node_proto(new)
    given = {name: x for name, x in zip(node.input, new.inputs, strict=True) if x}
    inputs = [helper.make_value_info(name, type_proto(x)) for name, x in given.items()]
    outputs = [ValueInfoProto(name=name) for name in node.output if name]
    graph = helper.make_graph([node], "call", inputs, outputs)
    call = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
    body = onnx.inliner.inline_selected_functions(call, [("", op)], inline_schema_functions=True)
    if any(inner.op_type == op for inner in body.graph.node):
        return None  # ONNX has no body for this opset.
    write = Body(onnx_ir.serde.deserialize_graph(body.graph), origin=new.origin)
    found = iter(write(new, *given.values()))
    return [next(found) if name else x for name, x in zip(node.output, new.results, strict=True)]
