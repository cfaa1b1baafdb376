"""Folding the ops round a pooling into it: permutes, and dequantize with quantize."""

from collections.abc import Callable, Container, Sequence
from dataclasses import replace

from torch_mlir import ir

from ..description.pooling import Quantized
from ..emitters.linalg.tensors import Order, physical
from ..frontends import quantization
from ..frontends.call import TensorSpec
from .candidates import Candidate, Port, onnx_attributes
from .torch_values import (
    argument,
    constant,
    contents,
    declared,
    name_of,
    producer,
    tensor_spec,
    users,
)


def fold_neighbours(candidate: Candidate, taken: Container[ir.Operation]) -> Candidate:
    """Fold what can be folded, except the `taken` ops."""
    # Permutes may stand on either side of the quantization ops.
    return _fold_permutes(_fold_quantization(_fold_permutes(candidate, taken)), taken)


def _permutation(op: ir.Operation | None) -> Order | None:
    """For each dimension of the result, the operand's dimension that it is."""
    name = name_of(op)
    if op is None or name not in (
        "torch.aten.permute",
        "torch.aten.transpose.int",
        "onnx.Transpose",
    ):
        return None
    specs = [tensor_spec(value) for value in (*list(op.operands)[:1], *op.results)]
    if len(specs) != 2 or not (
        isinstance(specs[0], TensorSpec) and isinstance(specs[1], TensorSpec)
    ):
        return None
    rank = len(specs[0].shape)
    dimensions: object = list(range(rank))
    if name == "onnx.Transpose":
        dimensions = onnx_attributes(op).get("perm", list(reversed(range(rank))))
    elif name == "torch.aten.permute":
        dimensions = argument(op.operands[1])
    else:
        first, second = constant(op.operands[1]), constant(op.operands[2])
        if not all(isinstance(d, int) and -rank <= d < rank for d in (first, second)):
            return None
        swapped = list(range(rank))
        swapped[first], swapped[second] = swapped[second], swapped[first]
        dimensions = swapped
    if not (isinstance(dimensions, list) and all(isinstance(d, int) for d in dimensions)):
        return None
    order = tuple(d + rank if d < 0 else d for d in dimensions)
    if sorted(order) != list(range(rank)) or len(specs[1].shape) != rank:
        return None
    agrees = _shapes_agree(physical(specs[0].shape, order), specs[1].shape)
    return order if agrees and specs[0].element == specs[1].element else None


def _shapes_agree(first: Sequence[object] | None, second: Sequence[object] | None) -> bool:
    """Types that contradict each other are for the neighbour's own lowering to report."""
    if first is None or second is None or len(first) != len(second):
        return False
    pairs = zip(first, second, strict=True)
    return all(a == b for a, b in pairs if isinstance(a, int) and isinstance(b, int))


def _only_user(value: ir.Value) -> ir.Operation | None:
    readers = list(users(value))
    return readers[0] if len(readers) == 1 and readers[0].operands[0] == value else None


def _fold_permutes(candidate: Candidate, taken: Container[ir.Operation]) -> Candidate:
    before, after = list(candidate.before), list(candidate.after)

    def upstream(port: Port) -> Port:
        op = producer(port.value)
        if op is None or op in taken or (permutation := _permutation(op)) is None:
            return port
        before.append(op)
        order = tuple(port.order[permutation.index(n)] for n in range(len(permutation)))
        return upstream(Port(op.operands[0], order))

    def downstream(port: Port) -> Port:
        op = _only_user(port.value)
        if op is None or op in taken or (permutation := _permutation(op)) is None:
            return port
        after.append(op)
        return downstream(Port(op.results[0], tuple(physical(port.order, permutation))))

    operands = tuple(map(upstream, candidate.operands))
    results = tuple(map(downstream, candidate.results))
    return replace(
        candidate, operands=operands, results=results, before=tuple(before), after=tuple(after)
    )


def _onnx_parameters(op: ir.Operation, stored: ir.Value) -> Quantized | None:
    def scalar(position: int) -> object:
        if position >= len(op.operands) or str(op.operands[position].type) == "!torch.none":
            return 0
        values = contents(op.operands[position], most=1)
        return values[0] if values else None

    return quantization.quantized(declared(stored)[1], scalar(1), scalar(2))


def _torch_parameters(op: ir.Operation, stored: ir.Value) -> Quantized | None:
    if len(op.operands) < 5:
        return None
    scale, zero_point, lowest, highest = (
        constant(operand) if declared(operand)[1] is None else (contents(operand, 1) or [None])[0]
        for operand in list(op.operands)[1:5]
    )
    limits = (lowest, highest)
    return quantization.quantized(
        declared(stored)[1], scale, zero_point, limits, by_reciprocal=True
    )


_Reader = Callable[[ir.Operation, ir.Value], Quantized | None]
_DEQUANTIZERS: dict[str, _Reader] = {
    "onnx.DequantizeLinear": _onnx_parameters,
    "torch.quantized_decomposed.dequantize_per_tensor": _torch_parameters,
    "torch.quantized_decomposed.dequantize_per_tensor.tensor": _torch_parameters,
}
_QUANTIZERS: dict[str, _Reader] = {
    "onnx.QuantizeLinear": _onnx_parameters,
    "torch.quantized_decomposed.quantize_per_tensor": _torch_parameters,
    "torch.quantized_decomposed.quantize_per_tensor.tensor": _torch_parameters,
}


def _fold_quantization(candidate: Candidate) -> Candidate:
    source, result = candidate.operands[0], candidate.results[0]
    dequantize, quantize = producer(source.value), _only_user(result.value)
    read_source = _DEQUANTIZERS.get(name_of(dequantize))
    read_result = _QUANTIZERS.get(name_of(quantize))
    if dequantize is None or quantize is None or read_source is None or read_result is None:
        return candidate
    stored, restored = dequantize.operands[0], quantize.results[0]
    fused = quantization.fuse(
        candidate.pooling, read_source(dequantize, stored), read_result(quantize, restored)
    )
    pairs = ((stored, source.value), (restored, result.value))
    if fused is None or not all(_shapes_agree(declared(a)[0], declared(b)[0]) for a, b in pairs):
        return candidate
    return replace(
        candidate,
        pooling=fused,
        operands=(replace(source, value=stored),),
        results=(replace(result, value=restored),),
        before=(*candidate.before, dequantize),
        after=(*candidate.after, quantize),
    )
