"""The `Stretch` that loading writes where a dynamic size of an ONNX model may have to broadcast.

It has a scalar operand for each of its `axes`. For IREE, nothing is copied unless one of them
differs from the tensor's size. That needs a barrier, which the IR for any other target cannot have.
"""

import itertools
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import cf, scf

from ..emitters.indexing import as_size, truth
from ..emitters.linalg.generic import generic
from ..emitters.linalg.tensors import Order, Tensor, cast, physical, tensor_type
from ..ops.sizes import all_of, any_of, equal, select, times
from ..planner.targets.target import Target
from .groups import in_order
from .job import Job
from .mlir.diagnostics import location_text
from .mlir.torch_builder import builtin, item, rewriting, shape_of
from .mlir.torch_dialect import from_builtin_tensor, to_i64
from .pooling.onnx_operators import onnx_attributes

STRETCH = "onnx.Stretch"


def lower_stretches(job: Job) -> None:
    """After the groups are emitted, since a kernel may broadcast by itself."""

    @rewriting(STRETCH)
    def lower(op: ir.Operation) -> list[ir.Value]:
        result, _ = stretched(op, builtin(op.operands[0]), in_order(op.result).order, job.target)
        return [from_builtin_tensor(result, op.result.type)]

    lower(job.module)


def stretched(
    op: ir.Operation, value: ir.Value, order: Order, target: Target
) -> tuple[ir.Value, Order]:
    """The op's result, from a tensor that has its operand's dimensions in this order."""
    given, source = onnx_attributes(op), Tensor.of(value)
    targets = list(source.shape)
    for axis, wanted in zip(given["axes"], list(op.operands)[1:], strict=True):
        targets[order.index(axis)] = as_size(to_i64(item(wanted)))
    pairs = list(zip(source.shape, targets, strict=True))
    fits = all_of(*(any_of(equal(size, wanted), equal(size, 1)) for size, wanted in pairs))
    cf.assert_(truth(fits), f"{location_text(op.location, folder=False)}: {given['message']}")

    def copy() -> ir.Value:
        strides = [select(equal(*pair), 1, 0) for pair in pairs]
        empty = replace(source, shape=tuple(targets)).blank()
        (made,) = generic([], [empty], lambda at: [source.at(times(at.point, strides))])
        return cast(made.value, result_type)

    result_type = tensor_type(physical(shape_of(op.result), order), value.type.element_type)
    if not target.is_iree:
        return copy(), order
    choice = scf.IfOp(truth(all_of(*itertools.starmap(equal, pairs))), [result_type], has_else=True)
    with ir.InsertionPoint(choice.then_block):
        scf.yield_([cast(value, result_type)])
    with ir.InsertionPoint(choice.else_block):
        scf.yield_([copy()])
    return choice.results[0], order
