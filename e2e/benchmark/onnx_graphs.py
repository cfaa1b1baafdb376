"""A forward case as an ONNX model that takes the same memory layout and element type."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..cases import Case

_ELEMENTS = {"float32": "FLOAT", "bfloat16": "BFLOAT16", "uint8": "UINT8", "int8": "INT8"}


def _pool(case: Case) -> tuple[str, dict]:
    if case.op.startswith("adaptive"):
        if set(case.args[0]) != {1}:
            raise NotImplementedError("ONNX has no adaptive pooling")
        return "GlobalAveragePool", {}
    is_max = case.op.startswith("max")
    names = ["kernel", "stride", "pads", *["dilation"] * is_max, "ceil", "count_padding"]
    given = dict(zip(names, case.args, strict=False))
    if not is_max and given["kernel"] == case.shape[2:] and not any(given.get("pads", ())):
        return "GlobalAveragePool", {}
    attributes = {
        "kernel_shape": given["kernel"],
        "strides": given.get("stride", given["kernel"]),
        "pads": given.get("pads", [0] * case.rank) * 2,
        "ceil_mode": int(given.get("ceil", False)),
    }
    if is_max:
        return "MaxPool", attributes
    return "AveragePool", attributes | {"count_include_pad": int(given.get("count_padding", True))}


def to_onnx(case: Case) -> onnx.ModelProto:
    if case.grad:
        raise NotImplementedError("ONNX has no gradient ops")
    op, attributes = _pool(case)
    steps, weights, shape = [(op, [], attributes)], [], case.shape
    if case.quantize:
        for name, value in zip(("s0", "z0", "s1", "z1"), case.quantize, strict=True):
            dtype = np.float32 if name[0] == "s" else case.dtype
            weights.append(numpy_helper.from_array(np.array(value, dtype), name))
        steps = [
            ("DequantizeLinear", ["s0", "z0"], {}),
            *steps,
            ("QuantizeLinear", ["s1", "z1"], {}),
        ]
    if case.channels_last:
        spatial = range(2, len(shape))
        first, last = [0, len(shape) - 1, *(n - 1 for n in spatial)], [0, *spatial, 1]
        steps = [("Transpose", [], {"perm": first}), *steps, ("Transpose", [], {"perm": last})]
        shape = [shape[n] for n in last]
    nodes = [
        helper.make_node(name, [f"t{n}", *extra], [f"t{n + 1}"], **settings)
        for n, (name, extra, settings) in enumerate(steps)
    ]
    element = getattr(onnx.TensorProto, _ELEMENTS[case.dtype])
    outputs = [helper.make_tensor_value_info(f"t{len(nodes)}", element, None)]
    if case.kwargs.get("return_indices"):
        next(node for node in nodes if node.op_type == op).output.append("indices")
        outputs.append(helper.make_tensor_value_info("indices", onnx.TensorProto.INT64, None))
    source = helper.make_tensor_value_info("t0", element, shape)
    graph = helper.make_graph(nodes, case.name, [source], outputs, weights)
    opset = helper.make_opsetid("", 22 if case.dtype == "bfloat16" else 19)
    return helper.make_model(graph, opset_imports=[opset], ir_version=10)
