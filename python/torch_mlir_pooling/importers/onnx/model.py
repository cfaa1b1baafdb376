"""Loading an ONNX model, and importing it as `onnx.*` operators."""

import contextlib
import gc
import warnings
from collections.abc import Iterator

import onnx
import onnx_ir
from onnx import ModelProto
from torch_mlir import ir
from torch_mlir.extras import onnx_importer

from ...errors import CompilationError, InputError, InvalidPoolingError, UnsupportedPoolingError
from ...ops.frontends.onnx import check_attributes
from ...passes.legalize.global_pools import recognize_global_pools
from ...passes.mlir.context import new_context
from ...passes.size_ops import lower_size_ops
from .domains import drop_unused_domains, is_foreign
from .graphs import attributes_of, full_name, is_our_pooling, nodes
from .main_graph import rewritten
from .model_files import ModelOrPath, read, title_of
from .refusals import refuse_unknown_ops
from .spellings import plain_graph

__all__ = ["ModelOrPath", "load", "to_module"]

_ONNX_ERRORS = (
    onnx.checker.ValidationError,
    onnx.shape_inference.InferenceError,
    onnx_ir.passes.PassError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


def load(model_or_path: ModelOrPath) -> ModelProto:
    """A private copy of the model, in the form that torch-mlir reads and with its types stated."""
    name, given = title_of(model_or_path), read(model_or_path)
    domains = [entry.domain for entry in given.opset_import]
    if not given.graph.output or not domains:
        raise InputError(f"{name} has no outputs or no opset: it is empty or truncated")
    if not {"", "ai.onnx"}.intersection(domains):
        listed = ", ".join(domains)
        raise InputError(f"{name} imports only {listed}, but must import ONNX's standard opset")
    _check_pooling_attributes(given)
    with _blaming(name):
        model = rewritten(plain_graph(given))
    drop_unused_domains(model)
    # The graphs have cycles, and they hold the weights as they were read.
    del given
    gc.collect()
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
        lower_size_ops(module)
        recognize_global_pools(module)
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
        raise InputError(f"{name} is not well formed: {error.__cause__ or error}") from None


def _check_pooling_attributes(model: ModelProto) -> None:
    """Loading reads the attributes before the pass does, and names no fault in them."""
    for node in filter(is_our_pooling, nodes(model.graph)):
        try:
            attributes = attributes_of(node)
            for name, value in attributes.items():
                if value is None or value == []:
                    raise InvalidPoolingError(f"{name} is empty, but must be given or left out")
            check_attributes(node.op_type, attributes)
        except (ValueError, UnsupportedPoolingError) as error:
            message = InvalidPoolingError(str(error)).about(f"onnx.{node.op_type}")
            name = node.name or f"{node.op_type}:{next(iter(node.output), '')}"
            raise InvalidPoolingError(f"{name}: error: {message}") from None


def _with_full_names(model: ModelProto) -> ModelProto:
    """A copy in which a foreign op cannot be taken for the standard one."""
    copy = ModelProto()
    copy.CopyFrom(model)
    for node in filter(is_foreign, nodes(copy.graph)):
        node.op_type, node.domain = full_name(node), ""
    drop_unused_domains(copy)
    return copy
