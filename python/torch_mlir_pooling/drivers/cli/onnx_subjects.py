"""ONNX models as subjects of the commands."""

import collections
from collections.abc import Sequence
from typing import Any

from ...extras import require

require("onnx", "reading an ONNX model")

import onnx

from ...backends.calling.caller import Caller
from ...importers.onnx.graphs import is_our_pooling
from ...importers.onnx.model import load
from ...importers.onnx.model_files import ModelOrPath, read
from ...importers.onnx.shapes import declared_shape
from ..verification.onnx_runtime import OnnxRuntime, fed_inputs
from .models import Subject, concrete_shapes


def to_compile(path: str, shapes: Sequence[Sequence[int]]) -> ModelOrPath:
    """The model at `path`. Its dynamic sizes stay so, unless `shapes` fixes them."""
    if not shapes:
        return path
    model = read(path)
    for info, shape in zip(fed_inputs(model), _shapes_for(model, shapes), strict=True):
        for dimension, size in zip(info.type.tensor_type.shape.dim, shape, strict=True):
            dimension.dim_value = size
    # These types were inferred for the dynamic sizes, and are inferred again on import.
    model.graph.ClearField("value_info")
    return model


def subject(model_or_path: ModelOrPath, shapes: Sequence[Sequence[int]]) -> Subject:
    model = onnx.ModelProto()
    model.CopyFrom(read(model_or_path))
    graph, shapes = model.graph, _shapes_for(model, shapes)
    types = {info.name: info for info in load(model_or_path).graph.value_info}
    inner = types.keys() - {info.name for info in graph.output}
    graph.output.extend(types[name] for name in _pooled_values(graph) if name in inner)
    return Subject(model, [info.name for info in graph.output], OnnxRuntime(model, shapes=shapes))


subject_named = subject


def oracle_for(path: str, shapes: Sequence[Sequence[int]], compiled: Caller) -> OnnxRuntime:
    """The model at `path`, at these shapes or else at those that its compiled file was fixed to."""
    model = read(path)
    fixed: list[Any] = [slot.shape for slot in compiled.signature.inputs]
    if not shapes and all(None not in shape for shape in fixed):
        shapes = fixed
    return OnnxRuntime(model, shapes=_shapes_for(model, shapes) if shapes else ())


def _shapes_for(model: onnx.ModelProto, shapes: Sequence[Sequence[int]]) -> list[Sequence[int]]:
    fed = fed_inputs(model)
    return concrete_shapes([info.name for info in fed], list(map(declared_shape, fed)), shapes)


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
