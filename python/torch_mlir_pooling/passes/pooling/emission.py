"""Planning and emitting the groups of pools."""

from ...emitters.linalg.generic import laid_out
from ...emitters.linalg.regions import emit_regions
from ...emitters.linalg.tensors import channels_last
from ...emitters.pooling import emit_lowering
from ...ops.pooling import Pooling, Scatter
from ...ops.regions import RegionPooling
from ...planner.convolution.choice import CONVOLUTION_STRATEGIES
from ...planner.pooling import needs_kernel, plan_lowering
from ..bridge import message_start
from ..sites import Results, Site


def emit_pool_group(site: Site[Pooling]) -> Results:
    job, group, bridge = site.job, site.group, site.bridge
    source = group.operands[0]
    order = bridge.order_of(source)
    if needs_kernel(group.description) and order != channels_last(len(order)):
        order = tuple(sorted(order))
    forced = None if job.strategy in CONVOLUTION_STRATEGIES else job.strategy
    plan = plan_lowering(group.description, forced, job.target, order)
    job.pools.append(site.entry(plan.strategy, plan.reason, forced))
    pooling, plan, rules = bridge.emit_sizes((group.description, plan, tuple(group.rules.deferred)))
    operands = [laid_out(bridge.operand(source, pooling.source_shape), order)]
    if isinstance(pooling.operation, Scatter):
        operands.append(bridge.operand(group.operands[1], pooling.source_shape))
    elif pooling.is_fractional:
        operands.append(bridge.operand(group.operands[1], None))
    operands += site.step_operands(pooling.prologue + pooling.epilogue, ())
    order = site.result_order
    results = emit_lowering(pooling, plan, operands, order, rules, message_start(group.op))
    return list(zip(results, pooling.result_elements, strict=True))


def emit_region_group(site: Site[RegionPooling]) -> Results:
    job, group, bridge = site.job, site.group, site.bridge
    job.pools.append(site.entry("loops", "the boxes decide where the bins lie", job.strategy))
    regions = site.bridge.checked(group.description)
    operands = list(map(bridge.operand, group.operands, regions.operand_shapes))
    order, for_gpu = site.result_order, job.target.linalg.spreads_reductions
    results = emit_regions(regions, operands, order, message_start(group.op), for_gpu)
    return list(zip(results, regions.result_elements, strict=True))
