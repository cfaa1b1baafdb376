"""`Loop` as `scf.while`. torch-mlir's conversion ignores both of a loop's conditions."""

import itertools
from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, scf, tensor

from ....emitters.indexing import index
from ...mlir.torch_dialect import from_builtin_tensor, is_value_tensor
from ...pooling.onnx_operators import optional_operand
from ..aten.torch_builder import builtin, builtin_type, shape_of
from .onnx_builder import rewrite_operators


def lower_loops(module: ir.Module) -> None:
    rewrite_operators(module, "Loop", _as_while)


def _as_while(loop: ir.Operation) -> list[ir.Value] | None:
    body = loop.regions[0].blocks[0]
    *ops, end = body.operations
    (step, flag, *arguments), nexts = body.arguments, list(end.operands)[1:]
    firsts = list(loop.operands)[2:]
    # What a loop carries takes each of these four forms. torch-mlir refuses scan outputs.
    forms = list(itertools.zip_longest(firsts, arguments, nexts, loop.results))
    if not all(value is not None and is_value_tensor(value.type) for f in forms for value in f):
        return None
    if any(len({len(shape_of(value)) for value in form}) > 1 for form in forms):
        return None
    kinds = list(map(_common_type, forms))
    i64, i1 = ir.IntegerType.get_signless(64), ir.IntegerType.get_signless(1)
    limit, start = optional_operand(loop, 0), optional_operand(loop, 1)
    most = arith.constant(i64, 2**63 - 1) if limit is None else _only_element(limit)
    goes = arith.constant(i1, 1) if start is None else _only_element(start)
    types = [i64, i1, *kinds]
    new = scf.WhileOp(types, [arith.constant(i64, 0), goes, *_carried(firsts, kinds)])
    with ir.InsertionPoint(test := new.before.blocks.append(*types)):
        count, goes = test.arguments[0], test.arguments[1]
        is_early = arith.cmpi(arith.CmpIPredicate.slt, count, most)
        scf.condition(arith.andi(goes, is_early), list(test.arguments))
    with ir.InsertionPoint(block := new.after.blocks.append(*types)):
        count, goes, *carried = block.arguments
        for old, scalar in ((step, count), (flag, goes)):
            kind = ir.RankedTensorType.get([1] * len(shape_of(old)), scalar.type)
            old.replace_all_uses_with(_restored(tensor.from_elements(kind, [scalar]), old))
        for old, value in zip(arguments, carried, strict=True):
            old.replace_all_uses_with(_restored(value, old))
        for op in ops:
            block.append(op)
        again, *nexts = end.operands
        later = arith.addi(count, arith.constant(i64, 1))
        scf.yield_([later, _only_element(again), *_carried(nexts, kinds)])
    return [_restored(*pair) for pair in zip(list(new.results)[2:], loop.results, strict=True)]


def _common_type(values: Sequence[ir.Value]) -> ir.Type:
    kinds = list(map(builtin_type, values))
    dynamic, axes = ir.ShapedType.get_dynamic_size(), zip(*(k.shape for k in kinds), strict=True)
    shape = [sizes[0] if len(set(sizes)) == 1 else dynamic for sizes in axes]
    return ir.RankedTensorType.get(shape, kinds[0].element_type)


def _only_element(value: ir.Value) -> ir.Value:
    return tensor.extract(builtin(value), [index(0) for _ in shape_of(value)])


def _carried(values: Sequence[ir.Value], kinds: Sequence[ir.Type]) -> list[ir.Value]:
    return [tensor.cast(kind, builtin(value)) for value, kind in zip(values, kinds, strict=True)]


def _restored(value: ir.Value, like: ir.Value) -> ir.Value:
    return from_builtin_tensor(tensor.cast(builtin_type(like), value), like.type)
