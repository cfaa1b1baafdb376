"""Planning and emitting the groups of convolutions and of matrix products."""

from dataclasses import replace

from ...emitters.linalg.generic import laid_out
from ...emitters.linalg.tensors import Tensor, channels_last, row_major
from ...ops.convolution import Convolution
from ...ops.sizes import product
from ...planner.convolution.choice import CONVOLUTION_STRATEGIES, plan_convolution
from ...planner.convolution.folding import folded
from ...planner.convolution.problem import Problem
from ..sites import Results, Site
from .operators import is_convolution


def emit_convolution_group(site: Site[Convolution]) -> Results:
    job, group = site.job, site.group
    assert group.weights
    tables = dict(group.tables)
    described, weights = folded(group.description, group.weights, tables)
    site = replace(site, group=replace(group, tables=tables))
    convolution = site.bridge.checked(described)
    source = site.bridge.operand(group.operands[0], convolution.source_shape)
    shape = convolution.result_shape
    forced = job.strategy if job.strategy in CONVOLUTION_STRATEGIES else None
    last = channels_last(len(shape))
    # Only a CPU's kernels can also have the channels first.
    first = row_major(shape) if job.target.has_cpu_kernels else last
    source = source if source.order == first else laid_out(source, last)
    order = first if site.result_order == first else last
    problem = Problem(convolution, weights, job.target, source.order == last, order == last)
    plan = plan_convolution(problem, forced)
    entries = job.convolutions if is_convolution(group.op) else job.others
    entries.append(site.entry(plan.name, plan.reason, forced))
    operands = [source, *map(Tensor.constant, plan.constants(weights))]
    if plan.finishing:
        operands = [site.run(plan, operands, (plan.finishing.addends * product(shape),), (0,))]
    operands += site.step_operands(convolution.epilogue, shape)
    return [(site.run(plan.finishing or plan, operands, shape, order), convolution.result_element)]
