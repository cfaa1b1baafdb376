"""A pooling on tensors as a `flow.dispatch` of a kernel."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.pooling import Max, Numbering, Pooling
from ...ops.sizes import Expr, Shape
from ...planner.dispatch import DispatchPlan
from .. import arithmetic
from ..checks import check_no_stray_index
from ..control import State
from ..indexing import as_element, index, indices, let
from ..kernels.convention import SUCCEEDED
from ..linalg.generic import Input, Iteration, generic, tabulate
from ..linalg.tensors import Order, Tensor, physical, tensor_type
from ..reducers import LargestAndIndex
from .executable import executable_for


def emit_dispatch(
    pooling: Pooling, plan: DispatchPlan, operands: Sequence[Tensor], order: Order, context: str
) -> list[Tensor]:
    """Emit the results, in memory order `order`. `context` leads the message of a failed check."""
    source, *others = operands
    # Indices lie in memory like the values that they go with, and samples in their logical order.
    inputs = [
        source,
        *(_laid_out(o, source.order if pooling.is_backward else sorted(o.order)) for o in others),
    ]
    workgroups = let(plan.workgroups)
    outputs = [(pooling.result_shape, source.order, kind) for kind in pooling.result_elements]
    if plan.binds_scratch:
        outputs.append(((workgroups * plan.scratch_bytes,), (0,), Element.I8))
    if plan.kernel.can_fail:
        outputs.append(((workgroups,), (0,), Element.I32))
    tensors = _dispatch(plan, index(workgroups), inputs, outputs)
    if plan.kernel.can_fail:
        _check_statuses(tensors[-1], pooling, context)
    results = tensors[: len(pooling.result_elements)]
    if pooling.has_indices and pooling.operation != Max(Numbering.PLANE):
        results[1] = _renumbered(results[1], pooling)
    return [_laid_out(result, order) for result in results]


def _dispatch(
    plan: DispatchPlan,
    workgroups: ir.Value,
    inputs: Sequence[Tensor],
    outputs: Sequence[tuple[Shape, Order, Element]],
) -> list[Tensor]:
    def dynamic(shapes: Sequence[tuple[Shape, Order]]) -> list[ir.Value]:
        sizes = (size for shape, order in shapes for size in physical(shape, order))
        return indices([size for size in sizes if isinstance(size, Expr)])

    module = ir.InsertionPoint.current.block.owner.operation
    while module.name != "builtin.module":
        module = module.parent
    groups = [
        [workgroups],
        [*(as_element(size, Element.I64) for size in plan.sizes), *(t.value for t in inputs)],
        dynamic([(tensor.shape, tensor.order) for tensor in inputs]),
        dynamic([output[:2] for output in outputs]),
    ]
    attributes = {
        "entry_points": ir.ArrayAttr.get([executable_for(plan, module)]),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get(list(map(len, groups))),
    }
    types = [
        tensor_type(physical(shape, order), arithmetic.type_of(element))
        for shape, order, element in outputs
    ]
    operands = [value for group in groups for value in group]
    op = ir.Operation.create("flow.dispatch", types, operands, attributes)
    return [Tensor(value, *output[:2]) for value, output in zip(op.results, outputs, strict=True)]


def _laid_out(tensor: Tensor, order: Sequence[int]) -> Tensor:
    if tensor.order == tuple(order):
        return tensor
    moved = Tensor.empty(tensor.shape, tuple(order), tensor.value.type.element_type)
    return generic([Input(tensor)], [moved], lambda at: at.inputs)[0]


def _check_statuses(statuses: Tensor, pooling: Pooling, context: str) -> None:
    """A workgroup cannot stop the program, so each leaves its status for the host to check."""
    succeeded = arithmetic.constant(SUCCEEDED, Element.I32)
    (worst,) = generic(
        [Input(statuses, lambda _, loops: loops)],
        [Tensor.filled((), (), succeeded)],
        lambda at: [arith.maxsi(at.outputs[0], at.inputs[0])],
        reductions=1,
    )
    check_no_stray_index(worst.at(()), pooling, context)


def _renumbered(within_plane: Tensor, pooling: Pooling) -> Tensor:
    """A kernel counts indices within a plane, where ONNX counts through the whole tensor."""

    def body(at: Iteration) -> State:
        return [LargestAndIndex(pooling).numbered(at.inputs[0], at.point)]

    shape, order = within_plane.shape, within_plane.order
    return tabulate(shape, order, [Element.I64], body, [Input(within_plane)])[0]
