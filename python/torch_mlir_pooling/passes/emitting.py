"""The pass that plans each group, and puts the emitted code in its place."""

from dataclasses import replace
from typing import Any

from torch_mlir import ir

from ..emitters.checks import check_rules
from ..emitters.iree.dispatch import emit_dispatch
from ..emitters.linalg.generic import laid_out, tabulate
from ..emitters.linalg.regions import emit_regions
from ..emitters.linalg.tensors import Order, Tensor, channels_last, physical
from ..emitters.pooling import emit_lowering
from ..ops.convolution import Convolution
from ..ops.elements import Element
from ..ops.epilogue import Epilogue, Spread, operands_of
from ..ops.pointwise import Part, Pointwise
from ..ops.pooling import Pooling, Scatter
from ..ops.regions import RegionPooling
from ..ops.sizes import Shape
from ..planner.convolution.direct import plan_direct
from ..planner.convolution.packing import folded, packed
from ..planner.dispatch import dispatch_numbering
from ..planner.pointwise import PointwisePlan, pieces_of
from ..planner.pooling import needs_kernel, plan_lowering
from ..planner.targets.kernel_tuning import KernelTuning
from ..report import Entry, entry_for
from .bridge import Bridge, Twins, message_start, to_torch
from .convolution.operators import is_convolution
from .erasing import erase_replaced
from .groups import Group, OrderedTensor, in_order
from .job import Job
from .mlir.diagnostics import location_text
from .mlir.torch_values import name_of
from .mlir.traversal import find_ops
from .refinement import has_lost_its_sizes, with_sizes_stated


def emit_groups(job: Job) -> None:
    """The old ops stay until all the new code is there, since the groups refer to their values."""
    if not job.groups:
        return
    places = {group.place: group for group in job.groups}
    twins: Twins = {}
    replacements: dict[ir.Value, ir.Value] = {}
    for place in find_ops(job.root, places.__contains__):
        group = places[place]
        with place.context, ir.InsertionPoint(place), group.op.location:
            results = _EMITTERS[type(group.description)](job, group, Bridge(group, twins))
            for wanted, (tensor, element) in zip(group.results, results, strict=True):
                if wanted.value in job.layouts:
                    twins[wanted.value] = tensor.value, tuple(map(wanted.order.index, tensor.order))
                replacements[wanted.value] = _in_place_of(group, wanted, tensor, element)
    for old, new in replacements.items():
        old.replace_all_uses_with(new)
    erase_replaced(job.root, job.groups)
    job.groups, job.layouts = [], {}


_Results = list[tuple[Tensor, Element]]


def _pooling(job: Job, group: Group[Pooling], bridge: Bridge) -> _Results:
    source = group.operands[0]
    order = bridge.order_of(source)
    if needs_kernel(group.description) and order != channels_last(len(order)):
        order = tuple(sorted(order))
    plan = plan_lowering(group.description, job.strategy, job.target, order)
    job.pools.append(_entry(group, plan.strategy, plan.reason, job.strategy))
    pooling, plan, rules = bridge.emit_sizes((group.description, plan, tuple(group.rules.deferred)))
    operands = [laid_out(bridge.operand(source, pooling.source_shape), order)]
    if isinstance(pooling.operation, Scatter):
        operands.append(bridge.operand(group.operands[1], pooling.source_shape))
    elif pooling.is_fractional:
        operands.append(bridge.operand(group.operands[1], None))
    operands += _step_operands(group, pooling.prologue + pooling.epilogue, (), bridge)
    order = _result_order(job, group)
    results = emit_lowering(pooling, plan, operands, order, rules, message_start(group.op))
    return list(zip(results, pooling.result_elements, strict=True))


def _regions(job: Job, group: Group[RegionPooling], bridge: Bridge) -> _Results:
    job.pools.append(_entry(group, "loops", "the boxes decide where the bins lie", job.strategy))
    regions = _checked(group.description, group, bridge)
    operands = list(map(bridge.operand, group.operands, regions.operand_shapes))
    order, for_gpu = _result_order(job, group), job.target.linalg.spreads_reductions
    results = emit_regions(regions, operands, order, message_start(group.op), for_gpu)
    return list(zip(results, regions.result_elements, strict=True))


def _convolution(job: Job, group: Group[Convolution], bridge: Bridge) -> _Results:
    assert group.weights and job.target.processor and job.target.kernels
    tables = dict(group.tables)
    described, weights = folded(group.description, group.weights, tables)
    convolution = _checked(described, group, bridge)
    source, order = (
        bridge.operand(group.operands[0], convolution.source_shape),
        _result_order(job, group),
    )
    first, last = tuple(range(len(order))), channels_last(len(order))
    source = source if source.order == first else laid_out(source, last)
    order = order if order == first else last
    kernel = plan_direct(
        convolution, weights, job.target.processor, (source.order == last, order == last)
    )
    if is_convolution(group.op):
        job.convolutions.append(_entry(group, kernel.name, kernel.reason))
    shape = convolution.result_shape
    operands = [
        source,
        Tensor.constant(packed(kernel, weights)),
        *_step_operands(replace(group, tables=tables), convolution.epilogue, shape, bridge),
    ]
    plan = dispatch_numbering(kernel, job.target.kernels)
    return [(emit_dispatch(plan, operands, shape, order)[0], convolution.result_element)]


def _pointwise(job: Job, group: Group[Pointwise], bridge: Bridge) -> _Results:
    assert job.target.kernels
    pointwise = _checked(group.description, group, bridge)
    shape, order = pointwise.result_shape, channels_last(len(pointwise.result_shape))
    operands = [
        laid_out(
            bridge.operand(source, (pointwise.batch, part.channels, *pointwise.lengths)), order
        )
        for source, part in zip(group.operands, pointwise.parts, strict=True)
    ]
    operands += _step_operands(group, pointwise.epilogue, shape, bridge)
    return [(_joined(pointwise, operands, job.target.kernels), pointwise.result_element)]


def _joined(pointwise: Pointwise, operands: list[Tensor], tuning: KernelTuning) -> Tensor:
    if pieces := pieces_of(pointwise):
        rest = iter(operands)
        joined = [_joined(piece, [next(rest) for _ in piece.parts], tuning) for piece in pieces]
        parts = tuple(Part(piece.channels, piece.result_element) for piece in pieces)
        return _joined(replace(pointwise, parts=parts), [*joined, *rest], tuning)
    plan, shape = (
        dispatch_numbering(PointwisePlan(pointwise, tuning), tuning),
        pointwise.result_shape,
    )
    return emit_dispatch(plan, operands, shape, channels_last(len(shape)))[0]


_EMITTERS: dict[type, Any] = {
    Pooling: _pooling,
    RegionPooling: _regions,
    Convolution: _convolution,
    Pointwise: _pointwise,
}


def _checked(description: Any, group: Group[Any], bridge: Bridge) -> Any:
    """The description in terms of emitted sizes, once the compiled code has checked the rules."""
    description, rules = bridge.emit_sizes((description, tuple(group.rules.deferred)))
    check_rules(rules, message_start(group.op))
    return description


def _step_operands(
    group: Group[Any], steps: Epilogue, shape: Shape, bridge: Bridge
) -> list[Tensor]:
    tensors = []
    for operand in operands_of(steps):
        if operand.number in group.tables:
            tensors.append(Tensor.constant(group.tables[operand.number]))
            continue
        sizes = shape if operand.spread is Spread.ELEMENTS else (*shape[:2], *[1] * len(shape[2:]))
        tensor = bridge.operand(in_order(group.tensors[operand.number]), sizes)
        tensors.append(laid_out(tensor, channels_last(len(shape))))
    return tensors


def _result_order(job: Job, group: Group[Any]) -> Order:
    result = group.results[0]
    layout = job.layouts.get(result.value)
    return tuple(physical(result.order, layout)) if layout else result.order


def _entry(group: Group[Any], strategy: str, reason: str, forced: str | None = None) -> Entry:
    fused = [name_of(other) for other in group.before + group.after]
    where = location_text(group.op.location)
    return entry_for(name_of(group.op), where, group.description, strategy, reason, fused, forced)


def _in_place_of(
    group: Group[Any], wanted: OrderedTensor, result: Tensor, element: Element
) -> ir.Value:
    if result.order != wanted.order and len(group.results) > 1:
        # IREE fails to fuse a plain transpose into a generic with two results, so keep them apart.
        read = result.reader()
        (result,) = tabulate(result.shape, wanted.order, [element], lambda at: [read(at.point)])
    value = to_torch(laid_out(result, wanted.order).value, element, wanted)
    return with_sizes_stated(value, wanted, group) if has_lost_its_sizes(group) else value
