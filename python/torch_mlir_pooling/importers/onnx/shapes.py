"""Giving an ONNX model the tensor types that it has when ONNX Runtime runs it.

ONNX's shape inference does not know the QLinear pools, and below opset 22 it keeps a last
`ceil_mode` window that ONNX Runtime drops. So it runs on a stand-in model, in which each such node
is replaced by ordinary ones with the right result shape.
"""

import warnings
from typing import Any

import onnx
from onnx import GraphProto, ModelProto, NodeProto, helper

from ...errors import InvalidPoolingError
from ...ops.axes import Sliding
from ...ops.frontends import onnx as frontend
from ...ops.rules import Rules
from ...ops.sizes import maximum, minimum
from .graphs import attributes_of, full_name, graphs, is_our_pooling, nodes, opset_of, replace_nodes


def infer_types(model: ModelProto) -> None:
    """Fill in the types of `model`, in place."""
    stand_in = ModelProto()
    stand_in.CopyFrom(model)
    mendable = _replace_pools(stand_in, _shapes(onnx.shape_inference.infer_shapes(stand_in)))
    fresh = ModelProto()
    fresh.CopyFrom(stand_in)
    _forget_shapes_after(fresh.graph, {name for node in mendable for name in node.output})
    inferred = onnx.shape_inference.infer_shapes(fresh, data_prop=True)
    shapes = _shapes(inferred)
    dropping = [node for node in mendable if opset_of(model) < 22 and _drops_a_window(node, shapes)]
    for node in dropping:
        warnings.warn(
            f"{node.op_type} '{node.name}': below opset 22, ONNX declares a "
            "last ceil_mode window that starts past the input. It is dropped, as in ONNX Runtime, "
            f"which makes the result {shapes.get(node.output[0])}",
            stacklevel=1,
        )
    if not dropping:
        inferred = onnx.shape_inference.infer_shapes(stand_in, data_prop=True)
    for graph, typed in zip(graphs(model.graph), graphs(inferred.graph), strict=True):
        for field in ("value_info", "output"):
            graph.ClearField(field)
            getattr(graph, field).extend(getattr(typed, field))
    if _rank_loop_results(model):
        infer_types(model)


def _rank_loop_results(model: ModelProto) -> bool:
    """ONNX gives no rank to what a `Loop` carries out of its body. Says whether any had none."""
    infos = [i for g in graphs(model.graph) for i in (*g.input, *g.value_info, *g.output)]
    ranked = {i.name: declared_shape(i) for i in infos if i.type.tensor_type.HasField("shape")}
    shapes = {}
    for node in nodes(model.graph):
        if full_name(node) == "Loop" and (body := attributes_of(node).get("body")):
            for result, first, last in zip(
                node.output, node.input[2:], body.output[1:], strict=False
            ):
                if result not in ranked and last.name in ranked:
                    ends = zip(
                        ranked.get(first, ranked[last.name]), ranked[last.name], strict=False
                    )
                    shapes[result] = [a if a == b else None for a, b in ends]
    unranked = [info for info in infos if info.name in shapes and info.type.HasField("tensor_type")]
    for info in unranked:
        element = info.type.tensor_type.elem_type
        info.type.CopyFrom(helper.make_tensor_type_proto(element, shapes[info.name]))
    return bool(unranked)


def declared_shape(info: onnx.ValueInfoProto) -> list[int | None]:
    dimensions = info.type.tensor_type.shape.dim
    return [
        d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in dimensions
    ]


def _shapes(model: ModelProto) -> dict[str, list[int | None]]:
    infos = (i for g in graphs(model.graph) for i in (*g.input, *g.value_info, *g.output))
    weights = {t.name: list(t.dims) for g in graphs(model.graph) for t in g.initializer}
    return {**weights, **{info.name: declared_shape(info) for info in infos}}


def _replace_pools(model: ModelProto, shapes: dict[str, list[int | None]]) -> list[NodeProto]:
    """Put the stand-ins in. Returns the nodes that had `ceil_mode`."""
    with_ceil_mode = []

    def stand_in(node: NodeProto) -> list[NodeProto]:
        if full_name(node) == "ConvTranspose" and len(node.input) > 1:
            return [_within_same_size(node, shapes.get(node.input[1], [])[2:])]
        if not (is_our_pooling(node) and node.input and node.output):
            return [node]
        if attributes_of(node).get("ceil_mode"):
            with_ceil_mode.append(node)
        return _stand_in(node, len(shapes.get(node.input[0], ())))

    replace_nodes(model.graph, stand_in)
    return with_ceil_mode


def _within_same_size(node: NodeProto, kernel: list[Any]) -> NodeProto:
    """ONNX Runtime's `output_padding` takes a SAME result no further than the strides do."""
    given = attributes_of(node)
    kernel, extras = given.get("kernel_shape", kernel), given.get("output_padding")
    if not (given.get("auto_pad", "").startswith("SAME") and extras and kernel and all(kernel)):
        return node
    steps = (given.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    given["output_padding"] = [
        min(extra, max(stride - (taps - 1) * dilation - 1, 0))
        for extra, taps, stride, dilation in zip(extras, kernel, *steps, strict=False)
    ]
    return helper.make_node(node.op_type, node.input, node.output, **given)


def _stand_in(node: NodeProto, rank: int) -> list[NodeProto]:
    if node.op_type == "MaxUnpool" and len(node.input) == 3 and node.input[2]:
        return [helper.make_node("Reshape", [node.input[0], node.input[2]], node.output)]
    attributes = attributes_of(node)
    channels_last = attributes.pop("channels_last", 0)
    if attributes.pop("ceil_mode", 0) and not attributes.get("auto_pad", "").startswith("SAME"):
        attributes = _as_floor_mode(attributes)
    op = node.op_type.removeprefix("QLinear")
    source, results = node.input[0], list(node.output)
    if not channels_last:
        inputs = node.input if op == "MaxUnpool" else [source]
        return [helper.make_node(op, inputs, results, **attributes)]
    rank = rank or len(attributes.get("kernel_shape", (1, 1))) + 2
    first, pooled = (f"{results[0]}/{stage}" for stage in ("channels_first", "pooled"))
    return [
        helper.make_node("Transpose", [source], [first], perm=[0, rank - 1, *range(1, rank - 1)]),
        helper.make_node(op, [first], [pooled], **attributes),
        helper.make_node("Transpose", [pooled], results, perm=[0, *range(2, rank), 1]),
    ]


def _windows(attributes: dict[str, Any], lengths: list[int]) -> tuple[Sliding, ...]:
    """The node's axes, or none if it is invalid, which is for the pass to report."""
    try:
        return frontend.windows(frontend.Node("MaxPool", (), attributes), tuple(lengths), Rules())
    except InvalidPoolingError:
        return ()


def _as_floor_mode(attributes: dict[str, Any]) -> dict[str, Any]:
    """Trailing pads under which floor mode has as many windows as ceil mode, at any length."""
    axes = _windows(attributes, [2**40] * len(attributes.get("kernel_shape", ())))
    if not axes:
        return attributes
    after = [minimum(a.pad_after + a.stride - 1, maximum(a.span - 1, a.pad_after)) for a in axes]
    return {**attributes, "auto_pad": "NOTSET", "pads": [a.pad_before for a in axes] + after}


def _drops_a_window(node: NodeProto, shapes: dict[str, list[int | None]]) -> bool:
    lengths = shapes.get(node.input[0], [])[2:]
    axes = _windows(attributes_of(node), [length or 2**40 for length in lengths])
    return any(
        length and axis.overrun < axis.pad_after
        for length, axis in zip(lengths, axes, strict=False)
    )


def _forget_shapes_after(graph: GraphProto, stale: set[str]) -> None:
    """Clear the declared sizes of the `stale` tensors and of all that are computed from them."""
    for inner in graphs(graph):
        for node in inner.node:
            if stale.intersection(node.input):
                stale.update(node.output)
        for info in (*inner.value_info, *inner.output):
            if info.name in stale:
                for dimension in info.type.tensor_type.shape.dim:
                    dimension.Clear()
