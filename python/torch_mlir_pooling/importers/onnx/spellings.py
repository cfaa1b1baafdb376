"""Bringing the many ways in which an ONNX file can say one thing to the way that torch-mlir reads.

The `onnx` package does the real work, which is to inline functions and to convert opsets.
"""

import itertools
import math

import numpy as np
import onnx.inliner
import onnx.version_converter
from onnx import ModelProto, NodeProto, SparseTensorProto, TensorProto, helper, numpy_helper

from ...errors import InputError
from .graphs import attributes_of, full_name, graphs, nodes, opset_of

# torch-mlir lacks the earlier versions of many common ops.
LOWEST_OPSET = 17
_RESIZE_WITH_MODES = 11
# Until then, "nearest" rounded down to enlarge and up to shrink. No later mode says that.
OLD_NEAREST = "floor_or_ceil"
_CONSTANT_TYPES = {
    "value_float": np.float32,
    "value_floats": np.float32,
    "value_int": np.int64,
    "value_ints": np.int64,
}
# The importer reads these types only as raw bytes.
_RAW_ONLY = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.UINT16)


def shorten_default_domain(model: ModelProto) -> None:
    """The standard ops may have the domain "ai.onnx" as well as ""."""
    for holder, body in ((model, model.graph), *((f, f) for f in model.functions)):
        for entry in (*holder.opset_import, *nodes(body)):
            if entry.domain == "ai.onnx":
                entry.domain = ""


def inline_functions(model: ModelProto) -> ModelProto:
    """The model with the body of a local function in place of each call.

    The inliner forgets the default values of a function's attributes, so each call is given them
    first. For that the calls must be in the graph, so the outermost functions go first.
    """
    # In ONNX Runtime, a function of the default domain cannot take a standard op's place.
    functions = (f for f in model.functions if f.domain or not onnx.defs.has(f.name))
    pending = {(f.domain, f.name, f.overload): f for f in functions}
    while pending:
        inner = {_callee(node) for function in pending.values() for node in nodes(function)}
        outermost = {key: pending.pop(key) for key in list(pending) if key not in inner}
        if not outermost:
            names = ", ".join(f"{domain}.{name}" for domain, name, _ in pending)
            raise InputError(f"the local functions {names} are recursive, which ONNX forbids")
        for node in nodes(model.graph):
            if function := outermost.get(_callee(node)):
                given = {attribute.name for attribute in node.attribute}
                node.attribute.extend(a for a in function.attribute_proto if a.name not in given)
        model.ClearField("functions")
        model.functions.extend(outermost.values())
        imported = {entry.domain: entry for f in outermost.values() for entry in f.opset_import}
        imported |= {entry.domain: entry for entry in model.opset_import}
        model.ClearField("opset_import")
        model.opset_import.extend(imported.values())
        model = onnx.inliner.inline_local_functions(model, convert_version=True)
    return model


def _callee(node: NodeProto) -> tuple[str, str, str]:
    return node.domain, node.op_type, node.overload


def make_constants_dense(model: ModelProto) -> None:
    """Turn sparse tensors, and the numbers and lists of `Constant` nodes, into plain tensors."""
    for graph in graphs(model.graph):
        graph.initializer.extend(map(_dense, graph.sparse_initializer))
        graph.ClearField("sparse_initializer")
        tensors = list(graph.initializer)
        for node in graph.node:
            if (node.domain, node.op_type, len(node.attribute)) == ("", "Constant", 1):
                _make_value_a_tensor(node)
            tensors += [attribute.t for attribute in node.attribute if attribute.HasField("t")]
        for tensor in tensors:
            if tensor.data_type in _RAW_ONLY and tensor.int32_data:
                tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor), tensor.name))


def _make_value_a_tensor(constant: NodeProto) -> None:
    ((name, value),) = attributes_of(constant).items()
    if name == "sparse_value":
        tensor = _dense(value)
    elif name in _CONSTANT_TYPES:
        tensor = numpy_helper.from_array(np.array(value, _CONSTANT_TYPES[name]))
    else:
        return
    constant.attribute[0].CopyFrom(helper.make_attribute("value", tensor))


def _dense(sparse: SparseTensorProto) -> TensorProto:
    onnx.checker.check_sparse_tensor(sparse)
    values, places = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    if places.ndim == 2:
        places = np.ravel_multi_index(tuple(places.T), tuple(sparse.dims))
    dense = np.zeros(math.prod(sparse.dims), values.dtype)
    dense[places] = values
    return numpy_helper.from_array(dense.reshape(sparse.dims), sparse.values.name)


def tidy_declared_types(model: ModelProto) -> None:
    """Give each output one type, and each dynamic size of an input a name of its own.

    ONNX Runtime does not hold sizes of one name to be equal, but what infers shapes does.
    """
    for graph in graphs(model.graph):
        outputs = {info.name for info in graph.output if info.type.WhichOneof("value")}
        inner = [info for info in graph.value_info if info.name not in outputs]
        graph.ClearField("value_info")
        graph.value_info.extend(inner)
        for info in (*graph.input, *graph.value_info, *graph.output):
            for dimension in info.type.tensor_type.shape.dim:
                if dimension.dim_value < 0 or dimension.dim_param:
                    dimension.Clear()
    for info in model.graph.input:
        for axis, dimension in enumerate(info.type.tensor_type.shape.dim):
            if not dimension.HasField("dim_value"):
                dimension.dim_param = f"{info.name}:{axis}"


def upgrade_opset(model: ModelProto) -> ModelProto:
    opset = opset_of(model)
    if opset >= LOWEST_OPSET:
        return model
    try:
        model = onnx.version_converter.convert_version(model, LOWEST_OPSET)
    except (RuntimeError, onnx.version_converter.ConvertError):
        # The converter lacks some old ops that torch-mlir or the pass takes as they are.
        return model
    for node in nodes(model.graph):
        # The converter gives an old Resize the defaults of the new one, or rounds it down.
        if opset < _RESIZE_WITH_MODES and full_name(node) == "Resize":
            modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": OLD_NEAREST}
            attributes = attributes_of(node) | modes
            node.ClearField("attribute")
            node.attribute.extend(itertools.starmap(helper.make_attribute, attributes.items()))
    return model
