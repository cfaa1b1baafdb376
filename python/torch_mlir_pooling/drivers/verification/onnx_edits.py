"""The copies of a user's ONNX model that ONNX Runtime is given."""

import math
import re
import uuid
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from onnx import (
    AttributeProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
    numpy_helper,
)

from ...importers.onnx.graphs import nodes, opset_of
from .precision import PRECISIONS, TILE_ERROR

# These round to integers within themselves.
_REQUANTIZING = ("QLinear", "QGemm", "Resize")
# Noise of the first size moves one result in fifty by a step, as befits a long sum of products. The
# second moves half of them, for ops whose results are often exact ties.
_PRODUCT_NOISE, _TIE_NOISE = 0.51, 1.0
# These round nothing.
_EXACT = re.compile("(Relu|MaxPool|Reshape|Transpose|Concat|Slice|Split|Flatten|Identity)$")
# These weigh and sum their first operands, and so round even whole numbers.
_WEIGHING = re.compile(
    "Conv|MatMul|Gemm|Einsum|AveragePool|LpPool|Mean|Norm|LRN|Resize|Upsample|Softmax|Attention"
    "|GridSample|RoiAlign|DFT|STFT"
)
_PRODUCTS = ("MatMul", "Gemm", "Einsum")
# These have an absolute error, and the gated ones multiply that by their operand.
_APPROXIMATED = re.compile(
    "Sigmoid|[Tt]anh?$|Erf|[Ss]inh?$|[Cc]osh?$|^(Elu|Selu|Celu)$|Softplus|LogSoftmax|LogSumExp|Loss"
    "|LSTM|GRU|RNN"
)
_GATED = re.compile("(Gelu|Mish|Swish)$")
# The ops that multiply 8-bit integers, with the positions of the second factor and its zero point.
_INTEGER_PRODUCTS = {
    "QLinearConv": (3, 5),
    "QLinearMatMul": (3, 5),
    "QGemm": (3, 5),
    "MatMulInteger": (1, 3),
    "ConvInteger": (1, 3),
}
# From this version of the format on, an initializer need not be an input as well.
_PLAIN_INITIALIZERS = 4
_OPSET_OF_WHERE = 9
_FED_TYPES, _FEWEST_FED_ELEMENTS = (TensorProto.FLOAT, TensorProto.FLOAT16), 2**16


def with_weights_fed(original: ModelProto) -> tuple[ModelProto, dict[str, Any]]:
    """The same model with its large float weights as its last inputs, and their values.

    Every edit and every session would otherwise hold copies of them.
    """
    graph = original.graph
    floats = (tensor for tensor in graph.initializer if tensor.data_type in _FED_TYPES)
    large = {t.name: t for t in floats if math.prod(t.dims) >= _FEWEST_FED_ELEMENTS}
    fed = [helper.make_tensor_value_info(name, t.data_type, t.dims) for name, t in large.items()]
    light = _replaced(
        graph,
        initializer=[tensor for tensor in graph.initializer if tensor.name not in large],
        input=[*(info for info in graph.input if info.name not in large), *fed],
    )
    weights = {name: numpy_helper.to_array(tensor) for name, tensor in large.items()}
    return _replaced(original, graph=light), weights


def _replaced(message: Any, **fields: Any) -> Any:
    return type(message)(**{field.name: value for field, value in message.ListFields()} | fields)


def with_every_value_returned(original: ModelProto) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(original)
    model.graph.ClearField("output")
    names = (name for node in model.graph.node for name in node.output if name)
    model.graph.output.extend(ValueInfoProto(name=name) for name in names)
    return model


def with_float_products(original: ModelProto) -> ModelProto:
    """The same model, but MatMulNBits keeps its precision: its `accuracy_level` is a minimum."""
    if not any(node.op_type == "MatMulNBits" for node in nodes(original.graph)):
        return original
    model = ModelProto()
    model.CopyFrom(original)
    for node in nodes(model.graph):
        for attribute in node.attribute:
            if (node.op_type, attribute.name) == ("MatMulNBits", "accuracy_level"):
                attribute.i = 0
    return model


def has_integer_products(model: ModelProto) -> bool:
    return any(node.op_type in _INTEGER_PRODUCTS for node in model.graph.node)


def with_unsigned_products(original: ModelProto, known: Mapping[str, str]) -> ModelProto:
    """The same model, but no uint8 is multiplied by an int8. `known` has the values' dtypes.

    On x86-64 without VNNI, ONNX Runtime's product of those saturates. Its own remedy, the setting
    `session.x64quantprecision`, takes only some graphs, and only along with its other optimizers.
    """
    signed = {t.name for t in original.graph.initializer if t.data_type == TensorProto.INT8}
    signed.update(name for name, dtype in known.items() if dtype == "int8")
    edit = _Edit(original)
    for node in original.graph.node:
        inputs = list(node.input)
        factor, zero_point = _INTEGER_PRODUCTS.get(node.op_type, (0, 0))
        if factor and known.get(inputs[0]) == "uint8" and inputs[factor] in signed:
            inputs += [""] * (zero_point + 1 - len(inputs))
            for position in factor, zero_point:
                inputs[position] = edit.unsigned(inputs[position])
        edit.keep(node).input[:] = inputs
    return edit.model


def with_noise(
    original: ModelProto, inputs: Mapping[str, str], results: Mapping[str, str]
) -> ModelProto:
    """The same model, but each op makes a small random error.

    `inputs` and `results` have the dtypes of the graph's inputs and of its nodes' results.
    """
    noise, dtypes = _Edit(original), {**inputs, **results}
    for info in noise.model.graph.input:
        if inputs.get(info.name) in PRECISIONS:
            name, info.name = info.name, _new_name()
            noise.disturb(info.name, inputs[name], name, spares_whole=True)
    # Constants and sizes are left exact, or shapes that are computed in floats would change.
    varying = set(inputs)
    for node in original.graph.node:
        is_constant = varying.isdisjoint(node.input) and not _inner_nodes(node)
        if is_constant or node.op_type in ("Shape", "Size"):
            noise.keep(node)
        else:
            _add_with_noise(noise, node, dtypes, varying)
            varying.update(filter(None, node.output))
    return noise.model


def _add_with_noise(
    noise: "_Edit", node: NodeProto, dtypes: Mapping[str, str], varying: Collection[str]
) -> None:
    kind, operands = node.op_type, list(node.input)
    weighs, is_gated = bool(_WEIGHING.search(kind)), bool(_GATED.search(kind))
    # The second operand of any other op is a weight or an argument.
    for position, name in enumerate(node.input[: 2 if kind in _PRODUCTS else int(weighs)]):
        if name in varying and dtypes.get(name) in PRECISIONS:
            operands[position] = noise.disturb(name, dtypes[name], _new_name())
    copy = noise.keep(node)
    copy.input[:] = operands
    for position, name in enumerate(node.output if not _EXACT.match(kind) else ()):
        dtype, exact = dtypes.get(name, ""), _new_name()
        if dtype in PRECISIONS:
            copy.output[position], absolute = exact, PRECISIONS[dtype].absolute
            floor = None
            if is_gated:
                floor = noise.size_of(operands[0], dtype, absolute)
            elif kind in ("Conv", "ConvTranspose") and dtype != "float64":
                floor = noise.largest_in_plane(noise.size_of(exact, dtype, TILE_ERROR))
            elif any(_APPROXIMATED.search(n.op_type) for n in (node, *_inner_nodes(node))):
                floor = noise.constant(absolute, _wide(dtype))
            noise.disturb(exact, dtype, name, floor, spares_whole=not (weighs or floor))
        elif "int" in dtype and kind.startswith(_REQUANTIZING):
            copy.output[position] = exact
            amount = _PRODUCT_NOISE if kind in _INTEGER_PRODUCTS else _TIE_NOISE
            noise.step(exact, dtype, name, amount)


def _inner_nodes(node: NodeProto) -> list[NodeProto]:
    bodies = (attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH)
    return [inner for body in bodies for inner in nodes(body)]


def _wide(dtype: str) -> np.dtype[Any]:
    return np.dtype("float64" if dtype == "float64" else "float32")


class _Edit:
    """A copy of a model, whose nodes are written anew. It adds only ops that the opset has."""

    def __init__(self, original: ModelProto) -> None:
        self.model = ModelProto()
        self.model.CopyFrom(original)
        self.model.ir_version = max(original.ir_version, _PLAIN_INITIALIZERS)
        self.model.graph.ClearField("node")
        self._nodes = self.model.graph.node

    def keep(self, node: NodeProto) -> NodeProto:
        kept: NodeProto = self._nodes.add()
        kept.CopyFrom(node)
        return kept

    def unsigned(self, value: str) -> str:
        """An int8 value plus 128, as uint8. One that is left out is 0."""
        if not value:
            return self.constant(128, np.dtype("uint8"))
        wide = np.dtype("int32")
        shifted = self._op("Add", self._cast(value, wide), self.constant(128, wide))
        return self._cast(shifted, np.dtype("uint8"))

    def disturb(
        self,
        exact: str,
        dtype: str,
        name: str,
        floor: str | None = None,
        spares_whole: bool = False,
    ) -> str:
        """Compute `name` from `exact`, with a relative error and one of up to `floor`."""
        wide, amount = _wide(dtype), PRECISIONS[dtype].relative
        value = exact if wide == dtype else self._cast(exact, wide)
        error = self._uniform(value, amount)
        if spares_whole:
            error = self._op("Mul", error, self._has_fractions(value, wide, 1 / amount))
        noisy = self._op("Mul", value, self._op("Add", error, self.constant(1, wide)))
        if floor:
            scaled = self._op("Mul", floor, self.constant(1 / amount, wide))
            noisy = self._op("Add", noisy, self._op("Mul", error, scaled))
        return self._cast(noisy, np.dtype(dtype), name)

    def size_of(self, value: str, dtype: str, factor: float) -> str:
        """A multiple of each element's magnitude, or 0 for one that is not finite."""
        wide = _wide(dtype)
        size = self._op("Abs", self._cast(value, wide))
        if opset_of(self.model) >= _OPSET_OF_WHERE:
            is_finite = self._op("Less", size, self.constant(np.inf, wide))
            size = self._op("Where", is_finite, size, self.constant(0, wide))
        return self._op("Mul", size, self.constant(factor, wide))

    def largest_in_plane(self, value: str) -> str:
        return self._op("GlobalMaxPool", value)

    def step(self, exact: str, dtype: str, name: str, amount: float) -> None:
        wide, limits = np.dtype("float32"), np.iinfo(dtype)
        value = self._cast(exact, wide)
        noisy = self._op("Add", value, self._uniform(value, amount))
        rounded = self._op("Floor", self._op("Add", noisy, self.constant(0.5, wide)))
        raised = self._op("Max", rounded, self.constant(limits.min, wide))
        self._cast(self._op("Min", raised, self.constant(limits.max, wide)), np.dtype(dtype), name)

    def _has_fractions(self, value: str, wide: np.dtype[Any], limit: float) -> str:
        """1 or 0. Small whole numbers are exact, and may be indices."""
        size, single = self._op("Abs", value), np.dtype("float32")
        whole = self._op("Min", self._op("Floor", size), self.constant(limit, wide))
        fraction = self._cast(self._op("Sub", size, whole), single)
        is_fraction = self._cast(self._op("Greater", fraction, self.constant(0, single)), wide)
        return self._op("ReduceMax", is_fraction, keepdims=0)

    def _uniform(self, like: str, bound: float) -> str:
        seed = float(len(self._nodes))
        return self._op("RandomUniformLike", like, low=-bound, high=bound, seed=seed)

    def _cast(self, value: str, dtype: np.dtype[Any], result: str | None = None) -> str:
        return self._op("Cast", value, result=result, to=helper.np_dtype_to_tensor_dtype(dtype))

    def constant(self, value: float, dtype: np.dtype[Any]) -> str:
        tensor = numpy_helper.from_array(np.array(value, dtype), _new_name())
        self.model.graph.initializer.append(tensor)
        return str(tensor.name)

    def _op(self, kind: str, *operands: str, result: str | None = None, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(kind, operands, [result or _new_name()], **attributes))
        return str(self._nodes[-1].output[0])


def _new_name() -> str:
    return uuid.uuid4().hex
