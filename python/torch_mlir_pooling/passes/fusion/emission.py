"""Planning and emitting the groups of pointwise ops, of norms and of attention."""

from dataclasses import replace

from ...emitters.linalg.generic import laid_out
from ...emitters.linalg.tensors import Tensor, channels_last, row_major
from ...ops.attention import Attention
from ...ops.normalization import Normalization
from ...ops.pointwise import Part, Pointwise
from ...planner.attention import plan_attention
from ...planner.normalization import BandNormPlan, MomentsPlan, plan_norm
from ...planner.pointwise import PointwisePlan, pieces_of, plan_pointwise
from ..sites import Results, Site
from .row_groups import ROWS

_GATHER = "gather", "its ops only move whole rows, so one table says where each comes from"


def emit_pointwise_group(site: Site[Pointwise]) -> Results:
    job, group, bridge = site.job, site.group, site.bridge
    pointwise = site.bridge.checked(group.description)
    about = _GATHER if pointwise.gathers else (PointwisePlan.name, PointwisePlan.reason)
    job.others.append(site.entry(*about))
    shape = pointwise.result_shape
    operands = []
    for source, part in zip(group.operands, pointwise.parts, strict=True):
        sizes = None if pointwise.gathers else (pointwise.batch, part.channels, *pointwise.lengths)
        operands.append(laid_out(bridge.operand(source, sizes), channels_last(len(source.order))))
    operands += site.step_operands(pointwise.epilogue, shape)
    operands += [Tensor.constant(group.tables[ROWS])] if pointwise.gathers else []
    return [(_joined(site, pointwise, operands), pointwise.result_element)]


def _joined(site: Site[Pointwise], pointwise: Pointwise, operands: list[Tensor]) -> Tensor:
    if pieces := pieces_of(pointwise):
        rest = iter(operands)
        joined = [_joined(site, piece, [next(rest) for _ in piece.parts]) for piece in pieces]
        parts = tuple(Part(piece.channels, piece.result_element) for piece in pieces)
        return _joined(site, replace(pointwise, parts=parts), [*joined, *rest])
    plan, shape = plan_pointwise(pointwise, site.job.target), pointwise.result_shape
    return site.run(plan, operands, shape, channels_last(len(shape)))


def emit_norm_group(site: Site[Normalization]) -> Results:
    tuning, norm = site.job.target.kernels, site.bridge.checked(site.group.description)
    assert tuning
    plan, shape = plan_norm(norm, tuning), norm.result_shape
    site.job.others.append(site.entry(plan.name, plan.reason))
    order = channels_last(len(shape)) if norm.is_channels_last else row_major(shape)
    source = laid_out(site.bridge.operand(site.group.operands[0], shape), order)
    operands = [source, *site.step_operands(norm.epilogue, shape)]
    if isinstance(plan, BandNormPlan):
        moments = MomentsPlan(replace(norm, epilogue=()), tuning)
        operands.append(site.run(moments, [source], moments.result_shape, (0,)))
    return [(site.run(plan, operands, shape, order), norm.result_element)]


def emit_attention_group(site: Site[Attention]) -> Results:
    attention = site.bridge.checked(site.group.description)
    plan = plan_attention(attention, site.job.target)
    site.job.others.append(site.entry(plan.name, plan.reason))
    tensors = (site.bridge.operand(operand, None) for operand in site.group.operands)
    operands = [laid_out(tensor, sorted(tensor.order)) for tensor in tensors]
    result = site.run(plan, operands, attention.result_shape, site.group.results[0].order)
    return [(result, attention.result_element)]
