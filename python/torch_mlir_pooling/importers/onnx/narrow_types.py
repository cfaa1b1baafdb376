"""Holding in wider integers those that torch-mlir has no type for. It aborts on them."""

import ml_dtypes
import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, TypeProto, helper, numpy_helper

from ...errors import CompilationError
from .expansion import Expansion, Scope, Tensor, expand
from .graphs import graphs, nodes
from .light_model import LightModel
from .shapes import infer_types

WIDER: dict[int, int] = {
    TensorProto.INT2: TensorProto.INT8,
    TensorProto.UINT2: TensorProto.INT8,
    TensorProto.INT4: TensorProto.INT8,
    TensorProto.UINT4: TensorProto.INT8,
    TensorProto.UINT16: TensorProto.INT32,
    TensorProto.UINT32: TensorProto.INT64,
}
# An input or output of these types is cast at once, from or to the signed type of the same bits.
SIGNED: dict[int, int] = {
    TensorProto.UINT16: TensorProto.INT16,
    TensorProto.UINT32: TensorProto.INT32,
}
_OVERFLOWING = frozenset(
    """Add BitShift BitwiseNot Cast CumSum Einsum Gemm MatMul Mul Pow ReduceProd ReduceSum Sub
    """.split()  # noqa: SIM905
)


def widen_narrow_types(model: LightModel) -> None:
    """The model's types must be stated."""
    graph = model.proto.graph
    tensors = [*model.weights.values(), *_small_tensors(graph)]
    elements = {kind.elem_type for kind in _types(graph)} | {t.data_type for t in tensors}
    if elements.isdisjoint(WIDER):
        return
    expand(model, _kept_in_range)
    ends = {
        info.name: info.type.tensor_type.elem_type
        for info in (*graph.input, *graph.output)
        if info.name not in model.weights
    }
    for kind in _types(graph):
        kind.elem_type = WIDER.get(kind.elem_type, kind.elem_type)
    for tensor in _small_tensors(graph):
        tensor.CopyFrom(_widened(tensor))
    model.weights = {name: _widened(tensor) for name, tensor in model.weights.items()}
    for name, element in ends.items():
        if element in WIDER:
            _cast_at_the_end(graph, name, element)
    infer_types(model.proto)


def _types(root: GraphProto) -> list[TypeProto.Tensor]:
    infos = (i for graph in graphs(root) for i in (*graph.input, *graph.value_info, *graph.output))
    return [info.type.tensor_type for info in infos if info.type.HasField("tensor_type")]


def _small_tensors(root: GraphProto) -> list[TensorProto]:
    tensors = [tensor for graph in graphs(root) for tensor in graph.initializer]
    return tensors + [a.t for node in nodes(root) for a in node.attribute if a.HasField("t")]


def _widened(tensor: TensorProto) -> TensorProto:
    if tensor.data_type not in WIDER:
        return tensor
    dtype = helper.tensor_dtype_to_np_dtype(WIDER[tensor.data_type])
    return numpy_helper.from_array(numpy_helper.to_array(tensor).astype(dtype), tensor.name)


def _kept_in_range(new: Expansion) -> Tensor | None:
    """A quantization saturates, and arithmetic wraps round."""
    narrow, op = new.result.element, new.node.op_type
    if narrow not in WIDER or op not in ("QuantizeLinear", *_OVERFLOWING):
        return None
    if op != "QuantizeLinear" and narrow not in SIGNED:
        new.refuse(f"its result has the type {new.result.dtype}, which only a quantization may")
    limits, wide = ml_dtypes.iinfo(new.result.dtype), helper.tensor_dtype_to_np_dtype(WIDER[narrow])
    typed = {key: WIDER[narrow] for key in ("to", "output_dtype") if key in new.attributes}
    result = new.respelled(*map(new.optional, range(len(new.node.input))), **typed)
    if op == "QuantizeLinear":
        return result.then("Clip", np.array(limits.min, wide), np.array(limits.max, wide))
    return result % np.array(limits.max + 1, wide)


def _cast_at_the_end(graph: GraphProto, name: str, narrow: int) -> None:
    if narrow not in SIGNED:
        kind = helper.tensor_dtype_to_np_dtype(narrow)
        raise CompilationError(f"the input or output '{name}' has the type {kind}, of under a byte")
    wide = f"{name}/wide"
    for names in (names for node in nodes(graph) for names in (node.input, node.output)):
        names[:] = [wide if other == name else other for other in names]
    for named in (*graph.initializer, *(i for g in list(graphs(graph))[1:] for i in g.output)):
        named.name = wide if named.name == name else named.name
    for info in (*graph.input, *graph.output):
        if info.name == name:
            info.type.tensor_type.elem_type = narrow
    is_input = any(info.name == name for info in graph.input)
    source, result = (name, wide) if is_input else (wide, name)
    new = Expansion(NodeProto(name=name, output=[result]), Scope(0))
    bits = Tensor(new, source).cast(SIGNED[narrow])
    if is_input:
        count = 1 << 8 * helper.tensor_dtype_to_np_dtype(narrow).itemsize
        modulus = np.array(count, helper.tensor_dtype_to_np_dtype(WIDER[narrow]))
        ordered = [*new.ending_in(bits.cast(WIDER[narrow]) % modulus), *graph.node]
    else:
        ordered = [*graph.node, *new.ending_in(bits.cast(narrow))]
    graph.ClearField("node")
    graph.node.extend(ordered)
