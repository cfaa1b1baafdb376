"""A kernel on tensors, as a `flow.dispatch`."""

from collections.abc import Callable, Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.sizes import Expr, Shape
from ...planner.dispatch import DispatchPlan, GridKernel
from ..arithmetic import type_of
from ..indexing import as_element, index, indices, let
from ..linalg.generic import reduced
from ..linalg.tensors import Order, Tensor, physical, tensor_type
from .executable import executable_for


def emit_dispatch(
    plan: DispatchPlan,
    operands: Sequence[Tensor],
    shape: Shape,
    order: Order,
    check: Callable[[ir.Value], None] = lambda status: None,
) -> list[Tensor]:
    """The kernel's results, which have one shape. `check` gets the status of one that can fail."""
    kernel, workgroups = plan.kernel, let(plan.workgroups)
    outputs = [(shape, order, element) for element in kernel.results]
    if plan.binds_scratch:
        outputs.append(((workgroups * plan.scratch_bytes,), (0,), Element.I8))
    if kernel.can_fail:
        outputs.append(((workgroups,), (0,), Element.I32))
    tensors = _dispatch(plan, index(workgroups), operands, outputs)
    if kernel.can_fail:
        # A workgroup cannot stop the program, so each leaves its status for the host to check.
        check(reduced(tensors[-1], arith.maxsi).at(()))
    return tensors[: len(kernel.results)]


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
    # Not every GPU has 64-bit integers.
    is_grid = isinstance(plan.kernel, GridKernel)
    sizes = [index(size) if is_grid else as_element(size, Element.I64) for size in plan.sizes]
    groups = [
        [workgroups],
        [*sizes, *(t.value for t in inputs)],
        dynamic([(tensor.shape, tensor.order) for tensor in inputs]),
        dynamic([output[:2] for output in outputs]),
    ]
    attributes = {
        "entry_points": ir.ArrayAttr.get([executable_for(plan, module)]),
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get(list(map(len, groups))),
    }
    types = [tensor_type(physical(*output[:2]), type_of(output[2])) for output in outputs]
    operands = [value for group in groups for value in group]
    op = ir.Operation.create("flow.dispatch", types, operands, attributes)
    return [Tensor(value, *output[:2]) for value, output in zip(op.results, outputs, strict=True)]
