"""Loading an ONNX model, and importing it as `onnx.*` operators."""

import contextlib
import math
import warnings
from collections.abc import Iterator

import onnx
from onnx import ModelProto, TensorProto, helper
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ...errors import CompilationError, InputError, InvalidPoolingError, UnsupportedPoolingError
from ...ops.frontends.onnx import check_attributes
from ...passes.mlir.context import new_context
from . import spellings as onnx_spellings
from .domains import adopt_standard_ops, is_foreign, refuse_unknown_ops
from .graphs import attributes_of, full_name, is_our_pooling, nodes, opset_of
from .model_files import ModelOrPath, read, title_of
from .qoperators import expand_qoperators
from .shapes import infer_types

__all__ = ["ModelOrPath", "load", "to_module"]

# The tools of the `onnx` package copy a model many times, and never look into a larger tensor.
_MOST_SHAPE_TENSOR_ELEMENTS = 256
# From this version of the format on, an initializer need not be an input as well.
_PLAIN_INITIALIZERS = 4
_ONNX_ERRORS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    RuntimeError,
    TypeError,
    ValueError,
)


def load(model_or_path: ModelOrPath) -> ModelProto:
    """A private copy of the model, in the form that torch-mlir reads and with its types stated."""
    name = title_of(model_or_path)
    model, weights = _without_weights(read(model_or_path))
    onnx_spellings.shorten_default_domain(model)
    with _blaming(name):
        model = onnx_spellings.inline_functions(model)
    if not model.graph.output or not opset_of(model):
        raise InputError(f"{name} has no outputs or no opset: it is empty or truncated")
    _name_nodes(model)
    _check_pooling_attributes(model)
    with _blaming(name):
        onnx_spellings.make_constants_dense(model)
        onnx_spellings.tidy_declared_types(model)
        model = onnx_spellings.upgrade_opset(model)
        adopt_standard_ops(model)
        expand_qoperators(model)
        _name_nodes(model)
        infer_types(model)
    _put_back(model, weights)
    return model


def to_module(model: ModelProto, *, partial: bool = False) -> ir.Module:
    """Import a model that `load` returned.

    A `partial` module is for a report on its pooling, and may hold ops that nothing can lower.
    """
    if not partial:
        refuse_unknown_ops(model)
    elif any(map(is_foreign, nodes(model.graph))):
        model = _with_full_names(model)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Found a node without a valid type")
            info = onnx_importer.ModelInfo(model)
            module = info.create_module(context=new_context())
            importer = onnx_importer.NodeImporter.define_function(info.main_graph, module.operation)
            importer.import_all()
        module.operation.verify()
    except (onnx_importer.OnnxImportError, ir.MLIRError, KeyError, ValueError) as error:
        raise CompilationError(f"torch-mlir cannot import the ONNX model: {error}") from None
    return module


@contextlib.contextmanager
def _blaming(name: str) -> Iterator[None]:
    """What the `onnx` package raises says that the model is malformed."""
    try:
        yield
    except _ONNX_ERRORS as error:
        raise InputError(f"{name} is not well formed: {error}") from None


def _without_weights(model: ModelProto) -> tuple[ModelProto, list[TensorProto]]:
    """A copy of the model that takes its large initializers as inputs, and those initializers."""
    graph = model.graph
    weights: list[TensorProto] = []
    small: list[TensorProto] = []
    for tensor in graph.initializer:
        is_large = math.prod(tensor.dims) > _MOST_SHAPE_TENSOR_ELEMENTS
        (weights if is_large and tensor.HasField("raw_data") else small).append(tensor)
    stored = {tensor.name for tensor in graph.initializer}
    stored.update(sparse.values.name for sparse in graph.sparse_initializer)
    inputs = [info for info in graph.input if info.name not in stored]
    inputs += [helper.make_tensor_value_info(t.name, t.data_type, t.dims) for t in weights]
    light = helper.make_graph(
        graph.node,
        graph.name or "main",
        inputs,
        graph.output,
        small,
        value_info=graph.value_info,
        sparse_initializer=graph.sparse_initializer,
    )
    return helper.make_model(
        light,
        ir_version=max(model.ir_version, _PLAIN_INITIALIZERS),
        opset_imports=model.opset_import,
        functions=model.functions,
    ), weights


def _put_back(model: ModelProto, weights: list[TensorProto]) -> None:
    names = {tensor.name for tensor in weights}
    inputs = [info for info in model.graph.input if info.name not in names]
    model.graph.ClearField("input")
    model.graph.input.extend(inputs)
    for tensor in weights:
        model.graph.initializer.add().CopyFrom(tensor)


def _name_nodes(model: ModelProto) -> None:
    """A node's name becomes its location in messages."""
    for node in nodes(model.graph):
        node.name = node.name or f"{node.op_type}:{''.join(node.output[:1])}"


def _check_pooling_attributes(model: ModelProto) -> None:
    """Shape inference reads the attributes before the pass does, and names no fault in them."""
    for node in filter(is_our_pooling, nodes(model.graph)):
        try:
            attributes = attributes_of(node)
            for name, value in attributes.items():
                if value is None or value == []:
                    raise InvalidPoolingError(f"{name} is empty, but must be given or left out")
            check_attributes(node.op_type, attributes)
        except (ValueError, UnsupportedPoolingError) as error:
            message = InvalidPoolingError(str(error)).about(f"onnx.{node.op_type}")
            raise InvalidPoolingError(f"{node.name}: error: {message}") from None


def _with_full_names(model: ModelProto) -> ModelProto:
    """A copy in which a foreign op cannot be taken for the standard one."""
    copy = ModelProto()
    copy.CopyFrom(model)
    for node in filter(is_foreign, nodes(copy.graph)):
        node.op_type = full_name(node)
    return copy
