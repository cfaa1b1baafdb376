"""An op that ONNX defines by other ops is those ops."""

from typing import Any

import onnx.compose
import onnx.defs
import onnx.inliner
from onnx import ValueInfoProto, helper

from ..expansion import Expansion, Tensor

# The passes know these by name, or torch-mlir has them right in a faster or more accurate form.
_KEPT = frozenset(
    """CastLike Clip Gelu Gemm GreaterOrEqual HardSigmoid HardSwish LayerNormalization LeakyRelu
    LessOrEqual LogSoftmax PRelu Range Relu Softmax""".split()  # noqa: SIM905
)


def function_body(new: Expansion) -> Tensor | None:
    node, opset = new.node, new.scope.opset
    if node.domain or node.op_type in _KEPT or not onnx.defs.has(node.op_type, opset):
        return None
    inputs = [
        helper.make_value_info(name, new.scope.types[name])
        for name in dict.fromkeys(filter(None, node.input))
    ]
    outputs = [ValueInfoProto(name=name) for name in node.output if name]
    schema: Any = onnx.defs.get_schema(node.op_type, opset)
    if not (schema.has_function or schema.has_context_dependent_function):
        return None
    call = helper.make_model(
        helper.make_graph([node], "call", inputs, outputs),
        opset_imports=[helper.make_opsetid("", opset)],
    )
    body = onnx.inliner.inline_selected_functions(
        call, [("", node.op_type)], inline_schema_functions=True
    ).graph
    if any(inner.op_type == node.op_type for inner in body.node):
        return None  # ONNX has no body for this opset.
    body = onnx.compose.add_prefix_graph(
        body, f"{node.output[0]}/", rename_inputs=False, rename_outputs=False
    )
    for number, inner in enumerate(body.node):
        inner.name = f"{node.name}/{inner.op_type}_{number}"
    new.nodes += body.node
    return new.result
