"""A convolution with constant weights, and all that its kernel can do for its neighbours."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
from torch_mlir import ir

from ...errors import UnsupportedPoolingError
from ...ops.axes import Sliding
from ...ops.convolution import Convolution, Weights
from ...ops.elements import Element
from ...ops.epilogue import Add, Epilogue
from ...ops.frontends.call import TensorSpec
from ...ops.sizes import is_constant
from .. import constants, quantization
from ..chains import Chain, Chains
from ..groups import Group, in_order
from ..mlir.mutations import Writes
from ..mlir.torch_values import declared, producer, tensor_spec
from ..pads import read_pad
from ..permutes import fold_permutes
from .operators import read_convolution


def kernel_group(
    op: ir.Operation, writes: Writes, unfoldable: Container[ir.Operation]
) -> Group[Convolution]:
    """Raises a `PoolingError` with the reason if no kernel takes the op."""
    plain = read_convolution(op, writes)
    _, weight, *bias = (operand.value for operand in plain.operands)
    convolution = plain.description
    if convolution.element is not Element.F32:
        raise UnsupportedPoolingError(f"it is in {convolution.element}")
    if convolution.is_transposed and not is_constant(
        tuple(w.pad_before for w in convolution.windows)
    ):
        raise UnsupportedPoolingError("only run time knows its padding")
    weights = _weights(convolution, weight)
    group = _from_further_back(plain, writes, unfoldable)
    chains = Chains(group.description.result_shape, group.rules, unfoldable)
    chain = chains.follow(Chain(op.result, _bias_steps(bias, chains)))
    group = replace(
        group,
        description=replace(group.description, epilogue=chain.steps),
        results=(chain.result(len(convolution.result_shape)),),
        before=(*group.before, *chains.before),
        after=chain.ops,
        tables=chains.tables,
        tensors=chains.tensors,
        weights=weights,
    )
    return fold_permutes(group, unfoldable)


def _from_further_back(
    group: Group[Convolution], writes: Writes, unfoldable: Container[ir.Operation]
) -> Group[Convolution]:
    """Read the source from before a pad of zeros, and from before a dequantize."""
    value, before = group.operands[0].value, list[ir.Operation]()
    widths = [(0, 0)] * len(group.operands[0].order)
    op = producer(value)
    pad = None if op in unfoldable or group.description.is_transposed else read_pad(op)
    if op and pad and pad.value == 0 and pad.widths[:2] == widths[:2]:
        value, widths, before = pad.source, pad.widths, [op]
    source, stored, between = quantization.dequantized_from(value)
    spec = tensor_spec(source)
    if not isinstance(spec, TensorSpec) or 0 in spec.shape:
        return replace(group, given=group.given[:1], operands=group.operands[:1])
    padded = tuple(size + sum(pair) for size, pair in zip(spec.shape, widths, strict=True))
    group = read_convolution(group.op, writes, TensorSpec(padded, Element.F32))
    axes: Any = tuple(
        replace(axis, length=length).padded(axis.pad_before + front, axis.pad_after + back)
        if isinstance(axis, Sliding)
        else axis
        for axis, length, (front, back) in zip(
            group.description.axes, spec.shape[2:], widths[2:], strict=True
        )
    )
    operands = (in_order(source),)
    return replace(
        group,
        description=replace(group.description, axes=axes, stored=stored),
        given=operands,
        operands=operands,
        before=(*before, *between),
    )


def _bias_steps(bias: list[ir.Value], chains: Chains) -> Epilogue:
    if not bias:
        return ()
    values = quantization.constant_reals(bias[0]) if declared(bias[0])[0] != [None] else None
    if values is None or (term := chains.of_channels(values)) is None:
        raise UnsupportedPoolingError("its bias is not a constant")
    return (Add(term),)


def _weights(convolution: Convolution, value: ir.Value) -> Weights:
    sides = convolution.groups, convolution.features
    stored = quantization.constant_integers(value)
    if stored is None or stored[0].itemsize > 1:
        real = constants.evaluate(value) if stored is None else quantization.constant_reals(value)
        if real is None:
            raise UnsupportedPoolingError("its weight is not a constant with a scale per feature")
        # A kernel skips the padding, where an infinite weight would make a NaN.
        if not np.isfinite(real).all():
            raise UnsupportedPoolingError("a weight is not finite")
        return Weights(convolution.by_feature(real), np.zeros(sides, np.int8), np.ones(sides))
    values, found = convolution.by_feature(stored[0]), stored[1]
    scales, zero_points = (
        convolution.by_feature(np.broadcast_to(array, stored[0].shape)).reshape(*sides, -1)
        for array in (found.scales, found.zero_points)
    )
    if any(np.ptp(array, axis=-1).any() for array in (scales, zero_points)):
        raise UnsupportedPoolingError("the weights of one feature have several scales")
    scales, zero_points = scales[..., 0], zero_points[..., 0]
    flat = values.reshape(*sides, -1)
    # Weights are stored as signed bytes, and if they all fit, without their zero points.
    fit = (flat.min(-1) - zero_points >= -128).all() and (flat.max(-1) - zero_points <= 127).all()
    shift = zero_points if fit else np.full(sides, found.element.lowest + 128)
    signed = (flat - shift[..., None].astype(np.int16)).astype(np.int8).reshape(values.shape)
    return Weights(signed, (zero_points - shift).astype(np.int8), scales)
