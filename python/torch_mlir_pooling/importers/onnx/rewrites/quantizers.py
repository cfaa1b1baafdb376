"""One spelling for `QuantizeLinear` and `DequantizeLinear`.

Afterwards each has a zero point of its scale's shape. That is a scalar, or a vector along an `axis`
that is counted from the front. Blocks are gone.
"""

import numpy as np
from onnx import TensorProto

from ..expansion import Expansion, Rule, Tensor


def _one_spelling(new: Expansion) -> Tensor:
    x, scale, zero = new.input(0), new.input(1), new.optional(2)
    is_whole = all(size == 1 for size in scale.shape)
    axis = None if is_whole else x.axis(new.attributes.get("axis", 1))
    is_blocked = axis is not None and bool(new.attributes.get("block_size"))
    if axis is not None and not is_blocked:
        _check_length(scale, x.shape[axis])
    stored = x if new.node.op_type == "DequantizeLinear" else new.result
    zero = zero or new.constant(np.zeros((), stored.dtype))
    scale = scale.reshaped() if axis is None else scale
    # ONNX's ops that shape a tensor lack the narrowest types.
    if (known := zero.contents) is not None and all(isinstance(n, int) for n in scale.shape):
        known = known.squeeze() if known.size == 1 else known
        zero = new.constant(np.broadcast_to(known, scale.sizes))
    else:
        zero = zero.reshaped() if axis is None else zero.then("Expand", scale.then("Shape"))
    if axis is not None and is_blocked:
        return _blocked(new, zero, axis)
    return new.respelled(x, scale, zero, axis=axis, block_size=None)


def _check_length(scale: Tensor, length: int | str) -> None:
    sizes = {size for size in (length, *scale.shape) if isinstance(size, int)}
    if scale.rank != 1 or len(sizes) > 1:
        scale.new.refuse(f"its scale has the shape {scale.shape}, for an axis of {length}")


def _blocked(new: Expansion, zero: Tensor, axis: int) -> Tensor:
    x = new.input(0)
    block_of = x.size(axis).positions() / new.attributes["block_size"]
    scale, zero = (tensor.cast().take(block_of, axis) for tensor in (new.input(1), zero))
    if new.node.op_type == "DequantizeLinear":
        return ((x.cast() - zero) * scale).cast(new.result.element)
    steps = (x.cast() / scale).then("Round") + zero
    return steps.then("QuantizeLinear", np.ones((), np.float32), np.zeros((), new.result.dtype))


def _centred(new: Expansion, position: int, axis: int, element: int) -> Tensor:
    """An operand less its zero point, which may be a vector along this axis."""
    stored, zero = new.input(position), new.optional(position + 2)
    if zero is None:
        return stored.cast(element)
    is_vector = zero.rank == 1 and stored.rank > 1
    offset = zero.along(stored.axis(axis), stored.rank) if is_vector else zero
    return stored.cast(element) - offset.cast(element)


def _integer_matrix_product(new: Expansion) -> Tensor:
    """torch-mlir takes a zero point for each row to be one for each column."""
    rows, columns = (_centred(new, n, n - 2, TensorProto.INT32) for n in (0, 1))
    return rows.then("MatMul", columns)


def _integer_convolution(new: Expansion) -> Tensor:
    """In floats that hold every partial sum exactly."""
    weights, zero = new.input(1).contents, new.optional(3)
    element = TensorProto.DOUBLE
    if weights is not None and (offsets := zero.contents if zero else np.array(0)) is not None:
        taps = weights.reshape(len(weights), -1).astype(np.int64) - offsets.reshape(-1, 1)
        if np.abs(taps).sum(1).max() * 255 <= 2**24:
            element = TensorProto.FLOAT
    x, w = _centred(new, 0, 1, element), _centred(new, 1, 0, element)
    return x.then("Conv", w, **new.attributes).cast(TensorProto.INT32)


RULES: dict[str, Rule] = {
    "ConvInteger": _integer_convolution,
    "DequantizeLinear": _one_spelling,
    "MatMulInteger": _integer_matrix_product,
    "QuantizeLinear": _one_spelling,
}
