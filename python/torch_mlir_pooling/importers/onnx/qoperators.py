"""Writing the ops of a QOperator model as dequantize, the float op, and quantize.

ONNX cannot infer the types of ONNX Runtime's quantized ops, and torch-mlir lowers only some of
them. Both know the float ops. The QLinear pools stay as they are, since the pass takes them.
"""

from collections.abc import Callable
from typing import Any

from onnx import ModelProto, NodeProto, TensorProto, helper

from .graphs import MICROSOFT, attributes_of, replace_nodes


def expand_qoperators(model: ModelProto) -> None:
    def expand(node: NodeProto) -> list[NodeProto]:
        expander = _EXPANDERS.get((node.domain, node.op_type))
        if expander is None or len(node.output) != 1:
            return [node]
        expansion = _Expansion(node)
        expander(expansion)
        expansion.nodes[-1].output[0] = node.output[0]
        return expansion.nodes

    replace_nodes(model.graph, expand)


class _Expansion:
    """The nodes that take the place of one. The last of them computes its result.

    A position is that of one of the node's inputs. A scale is always followed by its zero point.
    """

    def __init__(self, node: NodeProto) -> None:
        self.node, self.attributes = node, attributes_of(node)
        self.nodes: list[NodeProto] = []

    def input(self, position: int) -> str:
        return str(self.node.input[position]) if position < len(self.node.input) else ""

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        result = f"{self.node.output[0]}/{op}_{len(self.nodes)}"
        given = [name for name in inputs if name]
        self.nodes.append(helper.make_node(op, given, [result], self.node.name, **attributes))
        return result

    def dequantize(self, position: int, **attributes: Any) -> str:
        inputs = map(self.input, range(position, position + 3))
        return self.add("DequantizeLinear", *inputs, **attributes)

    def quantize(self, real: str, scale: int) -> None:
        self.add("QuantizeLinear", real, self.input(scale), self.input(scale + 1))

    def bias(self, position: int) -> str:
        """A bias is stored in steps of the product of the two factors' scales."""
        if not self.input(position):
            return ""
        steps = self.add("Cast", self.input(position), to=TensorProto.FLOAT)
        return self.add("Mul", steps, self.add("Mul", self.input(1), self.input(4)))


def _elementwise(op: str, arity: int) -> Callable[[_Expansion], None]:
    def expand(new: _Expansion) -> None:
        reals = [new.dequantize(3 * number) for number in range(arity)]
        new.quantize(new.add(op, *reals, **new.attributes), 3 * arity)

    return expand


def _convolution(new: _Expansion) -> None:
    operands = new.dequantize(0), new.dequantize(3, axis=0), new.bias(8)
    new.quantize(new.add("Conv", *operands, **new.attributes), 6)


def _matrix_product(new: _Expansion) -> None:
    new.quantize(new.add("MatMul", new.dequantize(0), new.dequantize(3, axis=-1)), 6)


def _gemm(new: _Expansion) -> None:
    columns = 0 if new.attributes.get("transB") else 1
    operands = new.dequantize(0), new.dequantize(3, axis=columns), new.bias(6)
    # The bias is added to the integer product, so `alpha` scales it too.
    real = new.add("Gemm", *operands, **new.attributes, beta=new.attributes.get("alpha", 1.0))
    if new.input(7):
        new.quantize(real, 7)


def _concatenation(new: _Expansion) -> None:
    reals = [new.dequantize(position) for position in range(2, len(new.node.input), 3)]
    new.quantize(new.add("Concat", *reals, **new.attributes), 0)


def _where(new: _Expansion) -> None:
    new.quantize(new.add("Where", new.input(0), new.dequantize(1), new.dequantize(4)), 7)


def _softmax(new: _Expansion) -> None:
    real, axis = new.dequantize(0), new.attributes.get("axis", -1)
    if new.attributes.get("opset", 13) >= 13:
        shares = new.add("Softmax", real, axis=axis)
    else:
        # Until opset 13, Softmax ran over all the dimensions from `axis` on.
        rows = new.add("Softmax", new.add("Flatten", real, axis=axis), axis=1)
        shares = new.add("Reshape", rows, new.add("Shape", real))
    new.quantize(shares, 3)


_EXPANDERS: dict[tuple[str, str], Callable[[_Expansion], None]] = {
    ("", "QLinearConv"): _convolution,
    ("", "QLinearMatMul"): _matrix_product,
    (MICROSOFT, "QGemm"): _gemm,
    (MICROSOFT, "QLinearAdd"): _elementwise("Add", 2),
    (MICROSOFT, "QLinearMul"): _elementwise("Mul", 2),
    (MICROSOFT, "QLinearSigmoid"): _elementwise("Sigmoid", 1),
    (MICROSOFT, "QLinearLeakyRelu"): _elementwise("LeakyRelu", 1),
    (MICROSOFT, "QLinearConcat"): _concatenation,
    (MICROSOFT, "QLinearWhere"): _where,
    (MICROSOFT, "QLinearSoftmax"): _softmax,
}
