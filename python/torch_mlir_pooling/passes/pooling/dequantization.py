"""Folding a dequantize and a quantize into the pooling between them, in their three spellings."""

from collections.abc import Callable, Container
from dataclasses import replace

from torch_mlir import ir

from ...ops.frontends import quantization
from ...ops.pooling import Quantized
from ..mlir.torch_values import (
    QUANTIZED,
    constant,
    declared,
    name_of,
    only_element,
    only_user,
    producer,
    shapes_agree,
    stored_element,
)
from .aten_operators import MAKE_QUANTIZED, QUANTIZE, scaling_of
from .candidates import Candidate, Scaling
from .onnx_operators import optional_operand


def _onnx_parameters(op: ir.Operation, stored: ir.Value) -> Quantized | None:
    scale, zero_point = (
        0 if operand is None else only_element(operand)
        for operand in (optional_operand(op, 1), optional_operand(op, 2))
    )
    return quantization.quantized(declared(stored)[1], scale, zero_point)


def _decomposed_parameters(op: ir.Operation, stored: ir.Value) -> Quantized | None:
    if len(op.operands) < 5:
        return None
    scale, zero_point, lowest, highest = (
        constant(operand) if declared(operand)[1] is None else only_element(operand)
        for operand in list(op.operands)[1:5]
    )
    limits = (lowest, highest)
    return quantization.quantized(
        declared(stored)[1], scale, zero_point, limits, by_reciprocal=True
    )


def _quantized_type_parameters(op: ir.Operation, stored: ir.Value) -> Quantized | None:
    scaling = scaling_of(stored)
    if scaling is None:
        return None
    scale, zero_point = constant(scaling.scale), constant(scaling.zero_point)
    return quantization.quantized(stored_element(stored), scale, zero_point)


_Reader = Callable[[ir.Operation, ir.Value], Quantized | None]
_DEQUANTIZERS: dict[str, _Reader] = {
    "onnx.DequantizeLinear": _onnx_parameters,
    "torch.quantized_decomposed.dequantize_per_tensor": _decomposed_parameters,
    "torch.quantized_decomposed.dequantize_per_tensor.tensor": _decomposed_parameters,
    "torch.aten.dequantize.self": _quantized_type_parameters,
    "torch.aten.dequantize.tensor": _quantized_type_parameters,
}
_QUANTIZERS: dict[str, _Reader] = {
    "onnx.QuantizeLinear": _onnx_parameters,
    "torch.quantized_decomposed.quantize_per_tensor": _decomposed_parameters,
    "torch.quantized_decomposed.quantize_per_tensor.tensor": _decomposed_parameters,
    QUANTIZE: _quantized_type_parameters,
}


def fold_quantization(candidate: Candidate, unfoldable: Container[ir.Operation]) -> Candidate:
    """Run the pooling on the stored integers, where that gives the same answer."""
    source, result = candidate.operands[0], candidate.results[0]
    dequantize, quantize = producer(source.value), only_user(result.value)
    read_source = _DEQUANTIZERS.get(name_of(dequantize))
    read_result = _QUANTIZERS.get(name_of(quantize))
    if dequantize is None or quantize is None or read_source is None or read_result is None:
        return candidate
    if any(op in unfoldable for op in (dequantize, quantize, *candidate.before, *candidate.after)):
        return candidate
    stored, restored = dequantize.operands[0], quantize.results[0]
    parameters = read_result(quantize, restored)
    fused = quantization.fuse(candidate.pooling, read_source(dequantize, stored), parameters)
    pairs = ((stored, source.value), (restored, result.value))
    if fused is None or not all(shapes_agree(declared(a)[0], declared(b)[0]) for a, b in pairs):
        return candidate
    if parameters and declared(restored)[1] in QUANTIZED:
        # These are numbers, since the quantize's own operands may be defined after the pooling.
        result = replace(result, scaling=Scaling(parameters.scale, parameters.zero_point))
    return replace(
        candidate,
        pooling=fused,
        operands=(replace(source, value=stored),),
        results=(replace(result, value=restored),),
        before=(*candidate.before, dequantize),
        after=(*candidate.after, quantize),
    )


def fold_quantized_types(candidate: Candidate, unfoldable: Container[ir.Operation]) -> Candidate:
    """Fold the ops that only turn stored integers into a quantized type, and back."""

    def folds(op: ir.Operation | None, name: str) -> bool:
        if op is None or op.name != name or op in unfoldable:
            return False
        ends = op.operands[0], op.results[0]
        same_bits = stored_element(ends[0]) is stored_element(ends[1])
        return same_bits and shapes_agree(*(declared(end)[0] for end in ends))

    (source, *others), (result, *indices) = candidate.operands, candidate.results
    make, unwrap = producer(source.value), only_user(result.value)
    if make is not None and folds(make, MAKE_QUANTIZED):
        operands = (replace(source, value=make.operands[0]), *others)
        candidate = replace(candidate, operands=operands, before=(*candidate.before, make))
    if unwrap is not None and folds(unwrap, "torch.aten.int_repr"):
        results = (replace(result, value=unwrap.results[0], scaling=None), *indices)
        candidate = replace(candidate, results=results, after=(*candidate.after, unwrap))
    return candidate
