"""ONNX models as subjects of the commands."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from ...extras import require

require("onnx", "reading an ONNX model")

import numpy as np
import onnx

from ...errors import InputError
from ...importers.onnx.graphs import is_our_pooling
from ...importers.onnx.model import ModelOrPath, load
from ...importers.onnx.shapes import declared_shape
from ..compiled.onnx_model import dtype_of, fed_inputs
from .models import Subject, concrete_shapes


def to_compile(path: str, shapes: Sequence[Sequence[int]]) -> ModelOrPath:
    """The model at `path`. Its dynamic sizes stay so, unless `shapes` fixes them."""
    if not shapes:
        return path
    model = load(path)
    for info, shape in _shaped_inputs(model, shapes):
        for dimension, size in zip(info.type.tensor_type.shape.dim, shape, strict=True):
            dimension.dim_value = size
    # These types were inferred for the dynamic sizes, and are inferred again on import.
    model.graph.ClearField("value_info")
    return model


def _shaped_inputs(
    model: onnx.ModelProto, shapes: Sequence[Sequence[int]]
) -> Iterator[tuple[onnx.ValueInfoProto, Sequence[int]]]:
    fed = fed_inputs(model)
    names, declared = [info.name for info in fed], list(map(declared_shape, fed))
    return zip(fed, concrete_shapes(names, declared, shapes), strict=True)


def subject(model_or_path: ModelOrPath, shapes: Sequence[Sequence[int]]) -> Subject:
    require("onnxruntime", "checking an ONNX model")
    import onnxruntime

    model = load(model_or_path)
    graph = model.graph
    random = np.random.default_rng(0)
    feed = {
        info.name: _random_array(random, shape, dtype_of(info))
        for info, shape in _shaped_inputs(model, shapes)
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
    pooled = [node.output[0] for node in graph.node if is_our_pooling(node)]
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
