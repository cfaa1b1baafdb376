"""Indexing and integer division that torch-mlir gets wrong."""

import itertools

from torch_mlir import ir
from torch_mlir.dialects import linalg, torch

from ..mlir.torch_builder import aten, converted, element_of, entries, like, operand, rewriting
from ..mlir.torch_dialect import is_value_tensor
from ..mlir.torch_values import is_read, text_constant


def mask_nonzero_operands(module: ir.Module) -> None:
    """torch-mlir's `nonzero` gives wrong places on IREE if a size is dynamic. Ours takes bytes."""
    found: dict[tuple[ir.Value, ir.Block, ir.Type], ir.Value] = {}

    @rewriting("torch.aten.nonzero", "onnx.NonZero")
    def mask_operands(op: ir.Operation) -> list[ir.Value] | None:
        mask = op.operands[0]
        # An exporter repeats the op for each tensor that one mask selects from.
        if (earlier := found.setdefault((mask, op.block, op.result.type), op.result)) != op.result:
            return [earlier]
        if element_of(mask) != "i1":
            mask = aten("ne.Scalar", like(mask, "i1"), mask, 0)
        op.operands[0] = converted(mask, "si8")
        return None

    mask_operands(module)


@rewriting("torch.aten.index_put.hacked_twin")
def wrap_negative_targets(op: ir.Operation) -> None:
    """torch-mlir's `index_put` does not count a negative index from the end."""

    def from_start(axis: int, places: ir.Value) -> ir.Value:
        if not (is_value_tensor(places.type) and element_of(places).startswith("si")):
            return places
        size = aten("size.int", operand(0).type, op.operands[0], axis)
        is_negative = aten("lt.Scalar", like(places, "i1"), places, 0)
        wrapped = aten("add.Scalar", places.type, places, size, 1)
        return aten("where.self", places.type, is_negative, wrapped, places)

    if given := entries(op.operands[1]):
        targets = list(itertools.starmap(from_start, enumerate(given)))
        op.operands[1] = torch.PrimListConstructOp(op.operands[1].type, targets).result


@rewriting("torch.aten.div.Tensor_mode")
def floor_in_integers(op: ir.Operation) -> list[ir.Value] | None:
    """torch-mlir floors a quotient in f64, which loses digits and takes a divisor of 0."""
    dividend, divisor, mode = op.operands
    if text_constant(mode) != "floor" or not element_of(op.result).startswith("si"):
        return None
    kind, toward_zero = op.result.type, torch.ConstantStrOp("trunc").result
    quotient = aten("div.Tensor_mode", kind, dividend, divisor, toward_zero)
    rest = aten("sub.Tensor", kind, dividend, aten("mul.Tensor", kind, quotient, divisor), 1)
    floored_rest = aten("remainder.Tensor", kind, dividend, divisor)
    was_raised = aten("ne.Tensor", like(quotient, "i1"), rest, floored_rest)
    return [aten("sub.Tensor", kind, quotient, converted(was_raised, element_of(quotient)), 1)]


def _shares_an_output(op: ir.Operation) -> bool:
    if op.name != "linalg.generic" or len(set(op.opview.outputs)) == len(op.results):
        return False
    return not any(map(is_read, list(op.regions[0].blocks[0].arguments)[-len(op.results) :]))


@rewriting(where=_shares_an_output)
def separate_shared_outputs(op: ir.Operation) -> list[ir.Value]:
    """torch-mlir's scatters start several results of a loop from one tensor.

    Once it has work for a second workgroup, IREE writes those results into each other's buffers.
    No test shows that now, but the fault is silent and IREE has not changed.
    """
    inputs, maps = list(op.opview.inputs), list(op.opview.indexing_maps)

    def alone(number: int, output: ir.Value) -> ir.Value:
        accesses = ir.ArrayAttr.get([*maps[: len(inputs)], maps[len(inputs) + number]])
        new = linalg.GenericOp([output.type], inputs, [output], accesses, op.opview.iterator_types)
        copy = op.clone()
        old = copy.regions[0].blocks[0]
        kept = [*list(old.arguments)[: len(inputs)], old.arguments[len(inputs) + number]]
        body = new.region.blocks.append(*(argument.type for argument in kept))
        for before, after in zip(kept, body.arguments, strict=True):
            before.replace_all_uses_with(after)
        *ops, end = old.operations
        for inner in ops:
            body.append(inner)
        with ir.InsertionPoint(body):
            linalg.yield_([end.operands[number]])
        copy.erase()
        return new.result

    return list(itertools.starmap(alone, enumerate(op.opview.outputs)))
