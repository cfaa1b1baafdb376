"""The copies of a user's ONNX model that ONNX Runtime is given."""

import uuid
from collections.abc import Mapping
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

from .comparison import DISTURBANCE

# These round within themselves. Noise of this size moves one result in fifty by a step.
_REQUANTIZING = ("QLinear", "QGemm", "Resize")
_STEP_NOISE = 0.51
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


def with_every_value_returned(original: ModelProto) -> ModelProto:
    model = ModelProto()
    model.CopyFrom(original)
    model.graph.ClearField("output")
    names = (name for node in model.graph.node for name in node.output if name)
    model.graph.output.extend(ValueInfoProto(name=name) for name in names)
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
    noise = _Edit(original)
    for info in noise.model.graph.input:
        if inputs.get(info.name) in DISTURBANCE:
            info.name = noise.scale(info.name, inputs[info.name])
    # Constants and sizes are left exact, or shapes that are computed in floats would change.
    varying = set(inputs)
    for node in original.graph.node:
        copy = noise.keep(node)
        has_body = any(attribute.type == AttributeProto.GRAPH for attribute in node.attribute)
        if node.op_type in ("Shape", "Size") or (varying.isdisjoint(node.input) and not has_body):
            continue
        varying.update(filter(None, node.output))
        for position, name in enumerate(node.output):
            if results.get(name) in DISTURBANCE:
                copy.output[position] = noise.scale(name, results[name])
            elif "int" in results.get(name, "") and node.op_type.startswith(_REQUANTIZING):
                copy.output[position] = noise.step(name, results[name])
    return noise.model


class _Edit:
    """A copy of a model, whose nodes are written anew. It adds only ops that every opset has.

    `scale` and `step` add nodes that compute the value `name`, and return the name that they read.
    """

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
            return self._constant(128, np.dtype("uint8"))
        wide = np.dtype("int32")
        shifted = self._op("Add", self._cast(value, wide), self._constant(128, wide))
        return self._cast(shifted, np.dtype("uint8"))

    def scale(self, name: str, dtype: str) -> str:
        """Small whole numbers are exact, and may be indices, so a tensor of them stays as it is."""
        wide = np.dtype("float64" if dtype == "float64" else "float32")
        exact = _new_name()
        value = self._cast(exact, wide)
        limit = self._constant(1 / DISTURBANCE[dtype], wide)
        size = self._op("Abs", value)
        fraction = self._op("Sub", size, self._op("Min", self._op("Floor", size), limit))
        is_fraction = self._op(
            "Greater", self._cast(fraction, np.dtype("f4")), self._constant(0, np.dtype("f4"))
        )
        has_fractions = self._op("ReduceMax", self._cast(is_fraction, wide), keepdims=0)
        error = self._op("Mul", self._uniform(value, DISTURBANCE[dtype]), has_fractions)
        factor = self._op("Add", error, self._constant(1, wide))
        self._cast(self._op("Mul", value, factor), np.dtype(dtype), name)
        return exact

    def step(self, name: str, dtype: str) -> str:
        wide, limits = np.dtype("float32"), np.iinfo(dtype)
        exact = _new_name()
        value = self._cast(exact, wide)
        noisy = self._op("Add", value, self._uniform(value, _STEP_NOISE))
        rounded = self._op("Floor", self._op("Add", noisy, self._constant(0.5, wide)))
        raised = self._op("Max", rounded, self._constant(limits.min, wide))
        self._cast(self._op("Min", raised, self._constant(limits.max, wide)), np.dtype(dtype), name)
        return exact

    def _uniform(self, like: str, bound: float) -> str:
        seed = float(len(self._nodes))
        return self._op("RandomUniformLike", like, low=-bound, high=bound, seed=seed)

    def _cast(self, value: str, dtype: np.dtype[Any], result: str | None = None) -> str:
        return self._op("Cast", value, result=result, to=helper.np_dtype_to_tensor_dtype(dtype))

    def _constant(self, value: float, dtype: np.dtype[Any]) -> str:
        self.model.graph.initializer.append(
            numpy_helper.from_array(np.array(value, dtype), _new_name())
        )
        return str(self.model.graph.initializer[-1].name)

    def _op(self, kind: str, *operands: str, result: str | None = None, **attributes: Any) -> str:
        self._nodes.append(helper.make_node(kind, operands, [result or _new_name()], **attributes))
        return str(self._nodes[-1].output[0])


def _new_name() -> str:
    return uuid.uuid4().hex
