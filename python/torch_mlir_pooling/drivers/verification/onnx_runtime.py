"""ONNX Runtime as the oracle. It runs the user's own model, so a fault in loading shows too."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto
from onnx.inliner import inline_local_functions

from ...backends.calling.operands import dtype_name, is_array, is_tensor, to_array, to_operand
from ...extras import require
from ...importers.onnx.graphs import nodes
from . import onnx_edits
from .onnx_doubts import doubtful_outputs
from .oracle import Doubt, NoAnswerError
from .samples import STYLES, Group, Shapes, draw, is_telling, is_uninitialised, with_size

# What a dynamic size is tried at, until the model takes one. A batch stays small.
_SIZES = (32, 64, 16, 128, 224, 256, 8, 4, 3, 2, 1)
_BATCHES = (2, 1)
_MOST_ELEMENTS = 2**24
_DROPOUT_RUNS = 4
_DTYPES = {"float": "float32", "double": "float64"}


def fed_inputs(model: ModelProto) -> list[onnx.ValueInfoProto]:
    weights = {tensor.name for tensor in model.graph.initializer}
    weights.update(sparse.values.name for sparse in model.graph.sparse_initializer)
    return [info for info in model.graph.input if info.name not in weights]


def dtype_of(info: onnx.ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type))


class OnnxRuntime:
    """`shapes` or `examples`, if there are any, are what the model is tried on first."""

    name = "ONNX Runtime"

    def __init__(
        self, model: ModelProto, examples: Sequence[Any] = (), shapes: Sequence[Sequence[int]] = ()
    ) -> None:
        require("onnxruntime", "comparing an ONNX model")
        model, self._weights = onnx_edits.with_weights_fed(model)
        self._model = model = onnx_edits.with_float_products(model)
        self._fed = [info for info in fed_inputs(model) if info.name not in self._weights]
        self._dtypes = {info.name: dtype_of(info).name for info in self._fed}
        if onnx_edits.has_integer_products(model):
            self._model = onnx_edits.with_unsigned_products(model, self._dtypes | _dtypes_in(model))
        self._session = _Session(self._model)
        arrays = [to_array(to_operand(v), dtype_name(v)) if is_tensor(v) else v for v in examples]
        if len(arrays) != len(self._fed) or not all(map(is_array, arrays)):
            arrays = []
        self._shapes = dict(enumerate(map(list, shapes or [v.shape for v in arrays])))
        are_set = not any(is_uninitialised(v) for v in arrays if v.dtype.kind == "f")
        self.examples: Sequence[Any] | None = arrays if arrays and are_set else None
        self.groups: Sequence[Group] = _groups_of(self._fed)
        kinds = [dtype_of(info) for info in self._fed]
        # Anything but one tensor of data may have rules that drawn values break.
        self._has_no_rules = len(kinds) == 1 and _is_data(kinds[0])
        self.takes_any = self._has_no_rules and (bool(self._shapes) or not self.groups)
        steps = (_step(model, info) for info in model.graph.output)
        self.steps: Mapping[int, float] = dict(enumerate(steps))

    def first_shapes(self) -> Iterator[Shapes]:
        if self._shapes:
            yield self._shapes
            return
        stated = ([size.dim_value for size in _dimensions(info)] for info in self._fed)
        declared: Shapes = dict(enumerate(stated))
        for batch in _BATCHES if self.groups else (0,):
            for size in _SIZES if any(group[0][1] for group in self.groups) else (0,):
                shapes = declared
                for group in self.groups:
                    shapes = with_size(shapes, group, size if group[0][1] else batch)
                if size <= _SIZES[0] or sum(map(math.prod, shapes.values())) <= _MOST_ELEMENTS:
                    yield shapes

    def inputs(self, shapes: Shapes) -> Iterator[list[Any]]:
        dtypes = list(map(dtype_of, self._fed))
        for style in STYLES:
            drawn = [draw(shapes[n], t.name, style, n).astype(t) for n, t in enumerate(dtypes)]
            if self.examples and shapes == self._shapes and style is STYLES[0]:
                yield [
                    own if not _is_data(own.dtype) or is_telling(own.astype(float)) else other
                    for own, other in zip(self.examples, drawn, strict=True)
                ]
            yield drawn

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        outputs = self._run_in(self._session, inputs)
        # Where inputs say what shape a result has, only some give the one that the model declares.
        if not self._has_no_rules:
            for info, output in zip(self._model.graph.output, outputs, strict=True):
                sizes = zip(_dimensions(info), np.shape(output), strict=False)
                if any(0 < declared.dim_value != size for declared, size in sizes):
                    raise NoAnswerError(f"no inputs were found that give {info.name} its shape")
        return outputs

    def run_disturbed(self, inputs: Sequence[Any]) -> list[Any]:
        return self._run_in(self._disturbed, inputs)

    def is_random(self, inputs: Sequence[Any]) -> bool:
        bodies: list[Any] = [self._model.graph, *self._model.functions]
        every = [node for body in bodies for node in nodes(body)]
        if any(node.op_type.startswith(("Random", "Bernoulli", "Multinomial")) for node in every):
            return True
        # Its third input says whether a dropout is in training.
        if not any(node.op_type == "Dropout" and len(node.input) > 2 for node in every):
            return False
        first, *later = ([v.tobytes() for v in self.run(inputs)] for _ in range(_DROPOUT_RUNS))
        return any(other != first for other in later)

    def doubts(self, inputs: Sequence[Any]) -> Mapping[int, Doubt]:
        opened = _Session(onnx_edits.with_every_value_returned(self._inlined))
        values = dict(zip(self._dtypes, inputs, strict=True))
        values.update(zip(opened.dtypes, self._run_in(opened, inputs), strict=True))
        return doubtful_outputs(self._inlined.graph, values)

    def _run_in(self, session: "_Session", inputs: Sequence[Any]) -> list[Any]:
        return session.run([*inputs, *self._weights.values()])

    @functools.cached_property
    def _inlined(self) -> ModelProto:
        return inline_local_functions(self._model) if self._model.functions else self._model

    @functools.cached_property
    def _disturbed(self) -> "_Session":
        model = self._inlined
        return _Session(onnx_edits.with_noise(model, self._dtypes, _dtypes_in(model)))


class _Session:
    """It runs the graph as it is written."""

    def __init__(self, model: ModelProto) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        # Its threads would not keep to the user's limit.
        options.intra_op_num_threads = 1
        self._names = [info.name for info in fed_inputs(model)]
        try:
            self._session = onnxruntime.InferenceSession(
                model.SerializeToString(), options, ["CPUExecutionProvider"]
            )
        except Exception as error:
            raise NoAnswerError(f"ONNX Runtime cannot load the model: {error}") from None
        kinds = {o.name: o.type.removeprefix("tensor(")[:-1] for o in self._session.get_outputs()}
        self.dtypes = {name: _DTYPES.get(kind, kind) for name, kind in kinds.items()}

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        try:
            return list(self._session.run(None, dict(zip(self._names, inputs, strict=True))))
        except Exception as error:
            raise NoAnswerError(f"ONNX Runtime cannot run the model: {error}") from None


def _dtypes_in(model: ModelProto) -> dict[str, str]:
    return _Session(onnx_edits.with_every_value_returned(model)).dtypes


def _is_data(dtype: np.dtype[Any]) -> bool:
    """Wide integers are often indices or sizes."""
    return dtype.kind == "f" or dtype.itemsize == 1


def _dimensions(info: onnx.ValueInfoProto) -> Sequence[Any]:
    return list(info.type.tensor_type.shape.dim)


def _groups_of(inputs: Sequence[onnx.ValueInfoProto]) -> list[Group]:
    """Sizes go together by their name, or else by their axis."""
    groups: dict[str | int, list[tuple[int, int]]] = {}
    for position, info in enumerate(inputs):
        for axis, size in enumerate(_dimensions(info)):
            if not size.HasField("dim_value") or size.dim_value < 0:
                groups.setdefault(size.dim_param or axis, []).append((position, axis))
    return list(groups.values())


def _step(model: ModelProto, output: onnx.ValueInfoProto) -> float:
    producer = next((node for node in model.graph.node if output.name in node.output), None)
    if producer is None or not producer.op_type.startswith(
        ("Quantize", "QLinear", "QGemm", "Dequantize")
    ):
        return 0.0
    if producer.op_type != "DequantizeLinear":
        integers = onnx.TensorProto.DataType.Name(output.type.tensor_type.elem_type)
        return float("INT" in integers)
    # Integers that are given, and not computed, are exact.
    if not any(producer.input[0] in node.output for node in model.graph.node):
        return 0.0
    scales = (t for t in model.graph.initializer if t.name == producer.input[1])
    return max((float(onnx.numpy_helper.to_array(scale).min()) for scale in scales), default=0.0)
