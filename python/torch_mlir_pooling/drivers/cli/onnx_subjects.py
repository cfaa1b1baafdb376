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
from ..verification.onnx_runtime import OnnxRuntime, dtype_of, fed_inputs
from .models import Given, Subject


def to_compile(path: str, given: Given) -> tuple[ModelOrPath, Sequence[Any]]:
    """The model at `path`, with examples. Its dynamic sizes stay so, unless they are fixed."""
    if not given.shapes:
        return path, ()
    model = read(path)
    shapes = _shapes_for(model, given)
    if not given.fixed:
        return path, _examples(model, given)
    for info, shape in zip(fed_inputs(model), shapes, strict=True):
        for dimension, size in zip(info.type.tensor_type.shape.dim, shape, strict=True):
            dimension.dim_value = size
    # These types were inferred for the dynamic sizes, and are inferred again on import.
    model.graph.ClearField("value_info")
    return model, _examples(model, given)


def subject(model_or_path: ModelOrPath, given: Given) -> Subject:
    model = onnx.ModelProto()
    model.CopyFrom(read(model_or_path))
    graph, shapes = model.graph, _shapes_for(model, given)
    types = {info.name: info for info in load(model_or_path).graph.value_info}
    inner = types.keys() - {info.name for info in graph.output}
    graph.output.extend(types[name] for name in _pooled_values(graph) if name in inner)
    oracle = OnnxRuntime(model, _examples(model, given), shapes)
    return Subject(model, [info.name for info in graph.output], oracle)


subject_named = subject


def oracle_for(path: str, given: Given, compiled: Caller) -> OnnxRuntime:
    """The model at `path`, at the given shapes or else at those that its file was fixed to."""
    model = read(path)
    fixed: list[Any] = [slot.shape for slot in compiled.signature.inputs]
    if not given.shapes and all(None not in shape for shape in fixed):
        given = Given(fixed)
    shapes = _shapes_for(model, given) if given.shapes else ()
    return OnnxRuntime(model, _examples(model, given), shapes)


def _shapes_for(model: onnx.ModelProto, given: Given) -> list[Sequence[int]]:
    fed = fed_inputs(model)
    names, dtypes = [info.name for info in fed], [dtype_of(info).name for info in fed]
    return given.shapes_for(names, list(map(declared_shape, fed)), dtypes)


def _examples(model: onnx.ModelProto, given: Given) -> list[Any]:
    pairs = zip(given.arrays, fed_inputs(model), strict=False)
    return [array.astype(dtype_of(info), copy=False) for array, info in pairs]


def _pooled_values(graph: onnx.GraphProto) -> list[str]:
    """Each pool's values: past a quantization, which must stay their only reader to be fused."""
    readers = collections.defaultdict(list)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    pooled = [node.output[0] for node in graph.node if is_our_pooling(node)]
    stored = {n for n in pooled if [r.op_type for r in readers[n]] == ["QuantizeLinear"]}
    return [readers[name][0].output[0] if name in stored else name for name in pooled]
