"""ONNX models as subjects of `check`."""

import collections
from collections.abc import Sequence
from typing import Any

from ..toolchain.extras import require

require("onnx", "checking an ONNX model")
require("onnxruntime", "checking an ONNX model")

import numpy as np
import onnx
import onnxruntime

from ..compiled.onnx_model import dtype_of, fed_inputs
from ..errors import InputError
from ..frontends.onnx import OPS
from ..model_import.onnx_model import ModelOrPath, load
from ..model_import.onnx_shapes import declared_shape
from .models import Subject, concrete_shapes


def subject(model_or_path: ModelOrPath, shapes: Sequence[Sequence[int]]) -> Subject:
    model = load(model_or_path)
    fed, graph = fed_inputs(model), model.graph
    random = np.random.default_rng(0)
    chosen = concrete_shapes([info.name for info in fed], list(map(declared_shape, fed)), shapes)
    feed = {
        info.name: _random_array(random, shape, dtype_of(info))
        for info, shape in zip(fed, chosen, strict=True)
    }
    types = {info.name: info for info in graph.value_info}
    outputs = {info.name for info in graph.output}
    graph.output.extend(
        types[name] for name in _pooled_values(graph) if name in types.keys() - outputs
    )

    def run_onnx_runtime() -> list[Any]:
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        # Its fused int8 kernels saturate on some CPUs, so it runs the graph as written.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        try:
            return list(
                onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)
            )
        except Exception as error:
            raise InputError(f"ONNX Runtime cannot run the model: {error}") from None

    labels = [info.name for info in graph.output]
    steps = [_step(graph, name) for name in labels]
    return Subject(model, list(feed.values()), labels, "ONNX Runtime", run_onnx_runtime, steps)


def _random_array(random: np.random.Generator, shape: Sequence[int], dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "iub":
        return random.integers(0, 128 if dtype.itemsize == 1 else 2, shape).astype(dtype)
    return random.standard_normal(shape).astype(dtype)


def _pooled_values(graph: onnx.GraphProto) -> list[str]:
    """Each pool's values: past a quantization, which must stay their only reader to be fused."""
    readers = collections.defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    pooled = [node.output[0] for node in graph.node if node.op_type in OPS]
    return [
        readers[name][0].output[0]
        if [r.op_type for r in readers[name]] == ["QuantizeLinear"]
        else name
        for name in pooled
    ]


def _step(graph: onnx.GraphProto, name: str) -> float:
    producer = next((node for node in graph.node if name in node.output), None)
    if producer is None or not producer.op_type.startswith(("Quantize", "QLinear", "Dequantize")):
        return 0.0
    if producer.op_type != "DequantizeLinear":
        return 1.0
    scales = (
        onnx.numpy_helper.to_array(t) for t in graph.initializer if t.name == producer.input[1]
    )
    return max((float(scale.max()) for scale in scales), default=0.0)
