"""Folding a pad and pointwise ops into a pooling, on the routes that compile a whole model."""

import contextlib
from collections.abc import Container, Hashable, Iterable, Iterator
from dataclasses import replace

from torch_mlir import ir

from ...errors import UnsupportedPoolingError
from ...ops.epilogue import REALS, Dequantize, Quantize
from ...ops.frontends.call import TensorSpec
from ...ops.fusing import restores, suits_loads, with_pad, with_steps
from ...ops.pooling import Pooling
from ...ops.rules import Rules
from ...ops.sizes import Size, substitute, symbol, symbols_in
from ..fusion import quantization
from ..fusion.chains import LONGEST, Chain, Chains
from ..fusion.pads import Pad, read_pad
from ..fusion.permutes import fold_permutes
from ..fusion.terms import IrTerms
from ..groups import Group, in_order
from ..mlir.mutations import Writes
from ..mlir.torch_values import (
    Dimension,
    declared,
    name_of,
    only_user,
    producer,
    shapes_agree,
    tensor_spec,
)
from .recognition import recognise


def fold_steps(
    group: Group[Pooling], unfoldable: Container[ir.Operation], has_kernel: bool = True
) -> Group[Pooling]:
    """Without a kernel, only a dequantize and a quantize are folded, to pool stored integers."""
    pooling, (result, *indices) = group.description, group.results
    is_plain = len(group.operands) == 1 and not (group.operands[0].scaling or result.scaling)
    if not is_plain or pooling.is_backward or pooling.element not in REALS:
        return group
    has_kernel &= len(pooling.batch) == 2 and 0 not in pooling.source_shape + pooling.result_shape
    group = _fold_pad(group, unfoldable) if has_kernel else group
    pooling, (source,) = group.description, group.operands
    terms = IrTerms(pooling.source_shape, source.order, group.rules, takes_tensors=False)
    chains = Chains(terms, unfoldable, rounds=True)
    start, leading = source.value, Chain(source.value)
    if has_kernel and all(only_user(op.result) for op in group.before):
        start, leading = _leading_to(start, chains, pooling)
    _, stored, between = quantization.dequantized_from(start)
    stored = stored if between and between[0] not in unfoldable else None
    between = between[:1] if stored else ()
    terms.shape, terms.order = pooling.result_shape, result.order
    trailing = Chain(result.value)
    if has_kernel:
        trailing = chains.follow(trailing)
    elif stored and (op := only_user(result.value)) and name_of(op) in quantization.QUANTIZERS:
        trailing = chains.link(op, result.value) or trailing
    prologue = ((Dequantize(stored),) if stored else ()) + leading.stored(pooling.element)
    fused = with_steps(pooling, prologue, trailing.stored(pooling.element))
    if not has_kernel and (fused.prologue or not trailing.ops):
        return group
    return replace(
        group,
        description=fused,
        operands=(replace(source, value=between[0].operands[0] if stored else start),),
        results=(trailing.result(result.order), *indices),
        before=(*group.before, *reversed(leading.ops), *between),
        after=group.after + trailing.ops,
        tables=terms.tables,
    )


def steps_before_pools(ops: Iterable[ir.Operation], writes: Writes) -> set[ir.Operation]:
    """The ops that these pools will fold into their loads, unless a convolution takes them."""
    found: set[ir.Operation] = set()
    for op in ops:
        with contextlib.suppress(UnsupportedPoolingError):
            if isinstance((group := recognise(op, writes)).description, Pooling):
                group = fold_permutes(group, writes.unfoldable)
                found.update(fold_steps(group, writes.unfoldable).before)
    return found


def _fold_pad(group: Group[Pooling], unfoldable: Container[ir.Operation]) -> Group[Pooling]:
    padded = group.operands[0].value
    pad, ops = _pad_before(padded)
    if pad is None or group.before or group.operands[0] != in_order(padded):
        return group
    if any(op in unfoldable or only_user(op.result) is None for op in ops):
        return group
    spec = tensor_spec(pad.source)
    if (
        not isinstance(spec, TensorSpec)
        or spec.element is not group.description.element
        or 0 in spec.shape
    ):
        return group
    sizes = [size + sum(pair) for size, pair in zip(spec.shape, pad.widths, strict=True)]
    # No size may be read off the padded tensor, which is to go.
    whole = group.description, tuple(group.rules.deferred)
    known: dict[Hashable, Size] = {handle: symbol(handle) for handle in symbols_in(whole)}
    known |= {Dimension(padded, n): size for n, size in enumerate(sizes)}
    pooling, deferred = substitute(whole, known)
    fused = with_pad(pooling, pad.widths, pad.value)
    if fused is None or not shapes_agree(declared(padded)[0], sizes):
        return group
    rules, operands = Rules(), (in_order(pad.source),)
    for rule in deferred:
        rules.require(rule.holds, rule.message)
    group = replace(group, description=fused, rules=rules, before=ops)
    return replace(group, given=operands, operands=operands)


def _pad_before(value: ir.Value) -> tuple[Pad | None, tuple[ir.Operation, ...]]:
    """A quantized model rounds a pad's result again, which may change nothing."""
    integers, stored, between = quantization.dequantized_from(value)
    quantize = producer(integers)
    if not (stored and quantize and name_of(quantize) in quantization.QUANTIZERS):
        op = producer(value)
        return (read_pad(op), (op,)) if op else (None, ())
    op, rounding = producer(quantize.operands[0]), quantization.per_tensor(quantize)
    pad = read_pad(op)
    if not (op and pad and pad.value == 0 and rounding and restores((Quantize(rounding),), stored)):
        return None, ()
    is_same = quantization.dequantized_from(pad.source)[1] == stored
    return (pad, (*between, quantize, op)) if is_same else (None, ())


def _leading_to(end: ir.Value, chains: Chains, pooling: Pooling) -> tuple[ir.Value, Chain]:
    """The longest chain that ends at `end`, and where it starts. Others may read that start too."""
    for op, start in reversed(list(_upstream(end))) if only_user(end) else ():
        for starts_with_gate in (False, True):
            chains.terms.tables.clear()
            first = Chain(start) if starts_with_gate else chains.link(op, start)
            chain = first and chains.follow(first)
            if chain and chain.end == end and suits_loads(pooling, chain.steps):
                return start, chain
    chains.terms.tables.clear()
    return end, Chain(end)


def _upstream(end: ir.Value) -> Iterator[tuple[ir.Operation, ir.Value]]:
    """The ops before a value, each with the operand of its type that could be passing through."""
    value, (shape, element) = end, declared(end)
    for _ in range(LONGEST):
        op = producer(value)
        for operand in op.operands if op else ():
            sizes, found = declared(operand)
            if op and found in REALS and shapes_agree(sizes, shape):
                value = operand
                yield from [(op, value)] * (found is element)
                break
        else:
            return
