"""A convolution with constant weights, and all that its kernel can do for its neighbours."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

from torch_mlir import ir

from ...errors import UnsupportedPoolingError
from ...ops.axes import Sliding
from ...ops.convolution import Convolution
from ...ops.elements import Element
from ...ops.epilogue import HALVES, Add, Clamp, Epilogue
from ...ops.frontends.call import TensorSpec
from ...planner.convolution.choice import obstacle
from ..fusion import quantization
from ..fusion.chains import Chain, Chains, followed
from ..fusion.pads import read_pad
from ..fusion.permutes import fold_permutes
from ..fusion.terms import IrTerms
from ..groups import Group, in_order
from ..mlir.mutations import Writes
from ..mlir.torch_values import declared, producer, tensor_spec
from .operators import read_convolution
from .weights import read_weights


def kernel_group(
    op: ir.Operation, writes: Writes, unfoldable: Container[ir.Operation]
) -> Group[Convolution]:
    """Raises a `PoolingError` with the reason if no kernel takes the op."""
    plain = read_convolution(op, writes)
    _, weight, *bias = (operand.value for operand in plain.operands)
    convolution = plain.description
    if reason := obstacle(convolution):
        raise UnsupportedPoolingError(reason)
    weights = read_weights(convolution, weight)
    group = _from_further_back(plain, writes, unfoldable)
    terms = IrTerms(group.description.result_shape, group.results[0].order, group.rules)
    group = with_epilogue(group, bias[0] if bias else None, unfoldable, terms)
    return fold_permutes(replace(group, weights=weights), unfoldable)


def with_epilogue(
    group: Group[Convolution],
    bias: ir.Value | None,
    unfoldable: Container[ir.Operation],
    terms: IrTerms,
) -> Group[Convolution]:
    steps: Epilogue = ()
    if bias is not None:
        if (values := quantization.constant_reals(bias)) is None:
            raise UnsupportedPoolingError("its bias is not a constant")
        steps = (Add(terms.of_channels(values)),)
    group = followed(group, Chain(group.op.result, steps), Chains(terms, unfoldable))
    convolution = group.description
    if convolution.element in HALVES and declared(group.results[0].value)[1] is Element.F32:
        # With no step left after folding, the result would be taken to have the source's type.
        convolution = replace(convolution, epilogue=(*convolution.epilogue, Clamp()))
    return replace(group, description=convolution)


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
    group = read_convolution(group.op, writes, TensorSpec(padded, group.description.element))
    axes: Any = tuple(
        replace(axis, length=length).padded(axis.pad_before + front, axis.pad_after + back)
        if isinstance(axis, Sliding)
        else axis
        for axis, length, (front, back) in zip(
            group.description.axes, spec.shape[2:], widths[2:], strict=True
        )
    )
    operands = (in_order(source),)
    described, ops = replace(group.description, axes=axes, stored=stored), (*before, *between)
    return replace(group, description=described, given=operands, operands=operands, before=ops)
