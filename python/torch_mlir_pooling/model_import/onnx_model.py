"""Loading an ONNX model, and importing it as `onnx.*` operators."""

import os

import onnx
from google.protobuf.message import DecodeError
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ..errors import CompilationError, InputError
from ..toolchain.context import new_context
from .onnx_shapes import graphs, infer_types, opset_of

ModelOrPath = onnx.ModelProto | str | os.PathLike[str]


def load(model_or_path: ModelOrPath) -> onnx.ModelProto:
    """A private copy of the model, with its weights and with a type for each tensor."""
    if isinstance(model_or_path, onnx.ModelProto):
        name, model = "the ONNX model", onnx.ModelProto()
        model.CopyFrom(model_or_path)
    elif isinstance(model_or_path, str | os.PathLike):
        name = f"'{os.fspath(model_or_path)}'"
        try:
            model = onnx.load(model_or_path, format="protobuf")
        except (OSError, ValueError, DecodeError, onnx.checker.ValidationError) as error:
            raise InputError(f"cannot load {name} as an ONNX model: {error}") from None
    else:
        kind = type(model_or_path).__name__
        raise InputError(f"the model is a {kind}, but must be an onnx.ModelProto or a path")
    if not model.graph.output or not opset_of(model):
        raise InputError(f"{name} has no outputs or no opset: it is empty or truncated")
    if any(map(onnx.external_data_helper.uses_external_data, model.graph.initializer)):
        raise InputError(f"{name} has weights in files that are not loaded: pass its path instead")
    for graph in graphs(model.graph):
        for node in graph.node:
            # A node's name becomes its location in messages.
            node.name = node.name or f"{node.op_type}:{''.join(node.output[:1])}"
    try:
        infer_types(model)
    except onnx.shape_inference.InferenceError as error:
        raise InputError(f"the types of {name} cannot be inferred: {error}") from None
    return model


def to_module(model: onnx.ModelProto) -> ir.Module:
    """Import a model that `load` returned."""
    try:
        info = onnx_importer.ModelInfo(model)
        module = info.create_module(context=new_context())
        onnx_importer.NodeImporter.define_function(info.main_graph, module.operation).import_all()
        module.operation.verify()
    except (onnx_importer.OnnxImportError, ir.MLIRError, KeyError, ValueError) as error:
        raise CompilationError(f"torch-mlir cannot import the ONNX model: {error}") from None
    return module
