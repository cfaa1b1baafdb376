"""Loading an ONNX model, and importing it as `onnx.*` operators."""

import contextlib
import warnings
from collections.abc import Iterator

import onnx
from onnx import ModelProto
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ...errors import CompilationError, InputError, InvalidPoolingError, UnsupportedPoolingError
from ...ops.frontends.onnx import check_attributes
from ...passes.mlir.context import new_context
from . import spellings
from .domains import adopt_standard_ops, drop_unused_domains, is_foreign
from .graphs import attributes_of, full_name, is_our_pooling, nodes, opset_of
from .light_model import LightModel
from .model_files import ModelOrPath, read, title_of
from .narrow_types import widen_narrow_types
from .refusals import refuse_unknown_ops
from .rewrites import rewrite

__all__ = ["ModelOrPath", "load", "to_module"]

_ONNX_ERRORS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def load(model_or_path: ModelOrPath) -> ModelProto:
    """A private copy of the model, in the form that torch-mlir reads and with its types stated."""
    name = title_of(model_or_path)
    light = LightModel.copy_of(read(model_or_path))
    model = light.proto
    spellings.shorten_default_domain(model)
    with _blaming(name):
        model = spellings.inline_functions(model)
    if not model.graph.output or not model.opset_import:
        raise InputError(f"{name} has no outputs or no opset: it is empty or truncated")
    if not opset_of(model):
        domains = ", ".join(entry.domain for entry in model.opset_import)
        raise InputError(f"{name} imports only {domains}, but must import ONNX's standard opset")
    _name_nodes(model)
    _check_pooling_attributes(model)
    with _blaming(name):
        spellings.make_constants_dense(model)
        spellings.tidy_declared_types(model)
        light.proto = spellings.upgrade_opset(model)
        adopt_standard_ops(light.proto)
        _name_nodes(light.proto)
        rewrite(light)
        widen_narrow_types(light)
    drop_unused_domains(light.proto)
    return light.whole()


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
    except (CompilationError, UnsupportedPoolingError):
        raise
    except _ONNX_ERRORS as error:
        raise InputError(f"{name} is not well formed: {error}") from None


def _name_nodes(model: ModelProto) -> None:
    """A node's name becomes its location in messages."""
    for node in nodes(model.graph):
        node.name = node.name or f"{node.op_type}:{next(filter(None, node.output), '')}"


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
        node.op_type, node.domain = full_name(node), ""
    drop_unused_domains(copy)
    return copy
