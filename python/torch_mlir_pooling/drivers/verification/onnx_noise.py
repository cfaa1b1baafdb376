"""An ONNX model in which each op makes a small random error."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from .comparison import DISTURBANCE

# These round within themselves. Noise of this size moves one result in fifty by a step.
_REQUANTIZING = ("QLinear", "QGemm", "Resize")
_STEP_NOISE = 0.51
# From this version of the format on, an initializer need not be an input as well.
_PLAIN_INITIALIZERS = 4


def with_noise(
    original: ModelProto, inputs: Mapping[str, str], results: Mapping[str, str]
) -> ModelProto:
    """`inputs` and `results` have the dtypes of the graph's inputs and of its nodes' results."""
    model = ModelProto()
    model.CopyFrom(original)
    model.ir_version = max(model.ir_version, _PLAIN_INITIALIZERS)
    graph, noise = model.graph, _Noise()
    for info in graph.input:
        if inputs.get(info.name) in DISTURBANCE:
            info.name = noise.scale(info.name, inputs[info.name])
    # Constants and sizes are left exact, or shapes that are computed in floats would change.
    varying = set(inputs)
    for node in original.graph.node:
        noise.nodes.append(copy := NodeProto())
        copy.CopyFrom(node)
        has_body = any(attribute.type == AttributeProto.GRAPH for attribute in node.attribute)
        if node.op_type in ("Shape", "Size") or (varying.isdisjoint(node.input) and not has_body):
            continue
        varying.update(filter(None, node.output))
        for position, name in enumerate(node.output):
            if results.get(name) in DISTURBANCE:
                copy.output[position] = noise.scale(name, results[name])
            elif "int" in results.get(name, "") and node.op_type.startswith(_REQUANTIZING):
                copy.output[position] = noise.step(name, results[name])
    graph.ClearField("node")
    graph.node.extend(noise.nodes)
    graph.initializer.extend(noise.constants)
    return model


class _Noise:
    """Each method adds nodes that compute the value `name`, and returns the name that they read.

    They use only ops that every opset has.
    """

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self._numbers = itertools.count()

    def scale(self, name: str, dtype: str) -> str:
        """Small whole numbers are exact, and may be indices, so a tensor of them stays as it is."""
        wide = np.dtype("float64" if dtype == "float64" else "float32")
        exact = self._new_name()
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
        exact = self._new_name()
        value = self._cast(exact, wide)
        noisy = self._op("Add", value, self._uniform(value, _STEP_NOISE))
        rounded = self._op("Floor", self._op("Add", noisy, self._constant(0.5, wide)))
        raised = self._op("Max", rounded, self._constant(limits.min, wide))
        self._cast(self._op("Min", raised, self._constant(limits.max, wide)), np.dtype(dtype), name)
        return exact

    def _uniform(self, like: str, bound: float) -> str:
        seed = float(len(self.nodes))
        return self._op("RandomUniformLike", like, low=-bound, high=bound, seed=seed)

    def _cast(self, value: str, dtype: np.dtype[Any], result: str | None = None) -> str:
        return self._op("Cast", value, result=result, to=helper.np_dtype_to_tensor_dtype(dtype))

    def _constant(self, value: float, dtype: np.dtype[Any]) -> str:
        self.constants.append(numpy_helper.from_array(np.array(value, dtype), self._new_name()))
        return str(self.constants[-1].name)

    def _op(self, kind: str, *operands: str, result: str | None = None, **attributes: Any) -> str:
        self.nodes.append(
            helper.make_node(kind, operands, [result or self._new_name()], **attributes)
        )
        return str(self.nodes[-1].output[0])

    def _new_name(self) -> str:
        return f"torch_mlir_pooling/noise/{next(self._numbers)}"
