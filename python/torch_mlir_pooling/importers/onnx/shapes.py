"""Giving a node's results the types that they have when ONNX Runtime runs it.

ONNX infers what it can, but it has no formulas for dynamic sizes. What the model declares counts
only where nothing can be inferred, since editing an input's shape leaves the declarations stale.
"""

import contextlib
import math
from collections.abc import Callable, Sequence

import numpy as np
import onnx
from onnx import TypeProto, helper
from onnx.shape_inference import infer_node_outputs
from onnx_ir import serde

from .expansion import Expansion, Tensor
from .folding import MOST_ENTRIES, sizes_in
from .graphs import full_name, is_our_pooling
from .symbols import Size, exact_quotient, quotient
from .transcription import static_sizes
from .windows import convolved_sizes, pooled_sizes

# ONNX's ops whose operands all broadcast against each other.
ELEMENTWISE = """Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual
    Less LessOrEqual Max Mean Min Mod Mul Or Pow PRelu Sub Sum Where Xor""".split()  # noqa: SIM905
# An end of a slice that is past any size.
_ENDLESS = 2**62


def infer_types(new: Expansion) -> None:
    """A rule that takes no node."""
    symbols, inferred = new.scope.symbols, _inferred(new)
    formulas = _formulas(new) if all(x.is_ranked for x in new.inputs if x) else None
    for number, result in enumerate(new.node.outputs):
        kind = inferred.get(f"result{number}", TypeProto())
        result.type = serde.deserialize_type_proto_for_type(kind)
        shape = serde.deserialize_type_proto_for_shape(kind)
        sizes = None if shape is None else symbols.of(shape)
        if formulas is not None and result.type:
            known = sizes if sizes and len(sizes) == len(formulas) else [None] * len(formulas)
            pairs = zip(known, formulas, strict=True)
            sizes = [a if isinstance(a, int) or b is None else b for a, b in pairs]
        if sizes is None and number < len(new.declared):
            result.type = result.type or new.declared[number].type
            if (shape := new.declared[number].shape) is not None:
                is_static = all(isinstance(n, int) for x in new.inputs if x for n in x.shape)
                sizes = static_sizes(shape) if is_static else [None] * len(shape)
        if sizes is not None:
            symbols.give(result, sizes)


def type_proto(tensor: Tensor) -> TypeProto:
    kind = serde.serialize_type(tensor.value.type) if tensor.value.type else TypeProto()
    if tensor.value.type and tensor.value.shape is not None:
        serde.serialize_shape_into(kind, tensor.value.shape)
    return kind


def node_proto(new: Expansion) -> onnx.NodeProto:
    """The node, with its values named by their positions."""
    inputs = [f"input{number}" if x else "" for number, x in enumerate(new.inputs)]
    left_out = {number for number, value in enumerate(new.declared) if not value.name}
    results = ["" if n in left_out else f"result{n}" for n in range(len(new.results))]
    return helper.make_node(new.node.op_type, inputs, results, **new.attributes)


def _inferred(new: Expansion) -> dict[str, TypeProto]:
    op, operands = new.node.op_type, {f"input{n}": x for n, x in enumerate(new.inputs) if x}
    if not all(x.element for x in operands.values()):
        return {}
    if is_our_pooling(new.node) or full_name(new.node) == "ConvTranspose":
        # ONNX lacks the quantized pools, and its sizes are not always ONNX Runtime's.
        elements = enumerate((new.input(0).element, onnx.TensorProto.INT64))
        return {f"result{n}": helper.make_tensor_type_proto(each, None) for n, each in elements}
    if new.node.domain or not onnx.defs.has(op, new.scope.opset):
        return {}
    opset = new.scope.opset
    schema = onnx.defs.get_schema(op, opset)
    # A rule may write an op as a later opset has it, for another rule or for the passes.
    if schema.deprecated or (new.attributes.keys() - schema.attributes.keys() and not new.declared):
        opset = onnx.defs.onnx_opset_version()
    small = {name: x.value.const_value for name, x in operands.items()}
    try:
        schema = onnx.defs.get_schema(op, opset)
        types = {n: type_proto(x) for n, x in operands.items()}
        data = {
            n: serde.serialize_tensor(t) for n, t in small.items() if t and t.size <= MOST_ENTRIES
        }
        imports = [helper.make_opsetid("", opset)]
        return infer_node_outputs(schema, node_proto(new), types, data, opset_imports=imports)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError) as error:
        new.node.doc_string = f"ONNX finds it malformed: {str(error).splitlines()[0]}"
        if not new.declared:
            new.refuse(new.node.doc_string)
        return {}


def _formulas(new: Expansion) -> Sequence[Size] | None:
    """For the sizes of every result."""
    rule = pooled_sizes if is_our_pooling(new.node) else _FORMULAS.get(full_name(new.node))
    # A node that is malformed has no formulas, and a later step says what is wrong with it.
    with contextlib.suppress(LookupError, ValueError):
        return rule(new) if rule and not new.node.doc_string else None
    return None


def declared_shape(info: onnx.ValueInfoProto) -> list[int | None]:
    sizes = info.type.tensor_type.shape.dim
    return [d.dim_value if d.HasField("dim_value") and d.dim_value >= 0 else None for d in sizes]


def broadcast(new: Expansion, *shapes: Sequence[Size]) -> list[Size]:
    rank = max(map(len, shapes))
    axes = zip(*([1] * (rank - len(shape)) + list(shape) for shape in shapes), strict=True)
    return [None if None in sizes else new.scope.symbols.broadcast(sizes) for sizes in axes]


def _matrix_product(new: Expansion) -> list[Size]:
    left, right = new.input(0).sizes, new.input(1).sizes
    return broadcast(new, left[:-2], right[:-2]) + left[-2:-1] + right[1:][-1:]


def _reshape(new: Expansion) -> list[Size]:
    old, sizes = new.input(0).sizes, sizes_in(new.input(1))
    if not new.attributes.get("allowzero"):
        sizes = [old[axis] if size == 0 else size for axis, size in enumerate(sizes)]
    if -1 not in sizes:
        return sizes
    others = [size for size in sizes if size != -1]
    rest = None if None in others else exact_quotient(math.prod(old), math.prod(others))
    return [rest if size == -1 else size for size in sizes]


def _flatten(new: Expansion) -> list[Size]:
    sizes, axis = new.input(0).sizes, new.attributes.get("axis", 1)
    return [math.prod(sizes[:axis]), math.prod(sizes[axis:])]


def _concatenation(new: Expansion) -> list[Size]:
    axes = list(zip(*(x.sizes for x in new.inputs if x), strict=True))
    sizes = [each[0] for each in axes]
    sizes[new.attributes["axis"]] = sum(axes[new.attributes["axis"]])
    return sizes


def _axes(new: Expansion, position: int, count: int) -> list[Size]:
    axes = sizes_in(given) if (given := new.optional(position)) else list(range(count))
    if not all(isinstance(axis, int) for axis in axes):
        raise LookupError("the axes are not constant")
    return axes


def _pad(new: Expansion) -> list[Size]:
    sizes, pads = new.input(0).sizes, sizes_in(new.input(1))
    for number, axis in enumerate(axes := _axes(new, 3, len(sizes))):
        ends = pads[number], pads[number + len(axes)]
        sizes[axis] = None if None in ends else sizes[axis] + sum(ends)
    return sizes


def _count(new: Expansion, start: Size, end: Size, step: Size) -> Size:
    if None in (start, end) or not isinstance(step, int) or not step:
        return None
    span = new.scope.symbols.larger(end - start if step > 0 else start - end, 0)
    return quotient(span + abs(step) - 1, abs(step))


def slice_place(new: Expansion, at: Size, length: Size) -> Size:
    """Where a forward slice starts or ends."""
    symbols = new.scope.symbols
    if at is not None and symbols.lowest(at) >= 0:
        return length if symbols.lowest(at) >= _ENDLESS else symbols.smaller(at, length)
    return symbols.larger(length + at, 0) if isinstance(at, int) else None


def _slice(new: Expansion) -> list[Size]:
    sizes, starts, ends = new.input(0).sizes, sizes_in(new.input(1)), sizes_in(new.input(2))
    steps = sizes_in(given) if (given := new.optional(4)) else [1] * len(starts)
    for axis, start, end, step in zip(_axes(new, 3, len(starts)), starts, ends, steps, strict=True):
        length, is_forward = sizes[axis], isinstance(step, int) and step > 0
        ends_of_axis = slice_place(new, start, length), slice_place(new, end, length)
        sizes[axis] = _count(new, *ends_of_axis, step) if is_forward else None
    return sizes


def _tile(new: Expansion) -> list[Size]:
    pairs = zip(new.input(0).sizes, sizes_in(new.input(1)), strict=True)
    return [None if count is None else size * count for size, count in pairs]


def _range(new: Expansion) -> list[Size]:
    is_whole = np.issubdtype(new.input(0).dtype, np.integer)
    return [_count(new, *(sizes_in(new.input(n))[0] for n in range(3))) if is_whole else None]


_FORMULAS: dict[str, Callable[[Expansion], Sequence[Size] | None]] = {
    **dict.fromkeys(ELEMENTWISE, lambda new: broadcast(new, *(x.sizes for x in new.inputs if x))),
    "Concat": _concatenation,
    "ConstantOfShape": lambda new: sizes_in(new.input(0)),
    "Conv": convolved_sizes,
    "ConvTranspose": convolved_sizes,
    "Expand": lambda new: broadcast(new, new.input(0).sizes, sizes_in(new.input(1))),
    "Flatten": _flatten,
    "MatMul": _matrix_product,
    "Pad": _pad,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": _tile,
}
