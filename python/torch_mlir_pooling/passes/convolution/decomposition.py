"""Rewriting the convolutions that no kernel took as portable linalg."""

import math

from torch_mlir import ir

from ...emitters.convolution.portable import emit_convolution
from ...errors import PoolingError
from ...ops.convolution import Convolution
from ...ops.elements import Element
from ...planner.convolution.portable import PortablePlan, plan_portable
from ...report import Entry, entry_for
from ..bridge import Bridge, to_torch
from ..fusion import quantization
from ..groups import Group
from ..job import Job
from ..mlir.diagnostics import Diagnostic, location_text
from ..mlir.mutations import Writes
from ..mlir.torch_values import name_of, producer
from ..mlir.traversal import find_ops
from .operators import is_conv3d, read_convolution

# The product of two scales within this bound and its reciprocal is a normal f32.
_LEAST_SCALE = 1e-18


def decompose(job: Job) -> None:
    writes = Writes(job.root)
    for op in find_ops(job.root, job.rewrites_convolution):
        name, where = name_of(op), location_text(op.location)
        try:
            group = read_convolution(op, writes)
        except PoolingError as reason:
            job.convolutions.append(Entry(name, where, None, str(reason)))
            if is_conv3d(op):
                message = f"'{name}' op is not decomposed: {reason}"
                job.complain(Diagnostic("remark", where, message), op.location)
            continue
        convolution, why_no_kernel = group.description, job.without_kernel.get(op.result)
        suffix = f"; no kernel, since {why_no_kernel}" if why_no_kernel else ""
        if _suits_torch_mlir(convolution):
            job.convolutions.append(Entry(name, where, None, f"torch-mlir lowers it{suffix}"))
            continue
        plan = plan_portable(convolution, job.target.convolution)
        why = plan.reason + suffix
        job.convolutions.append(entry_for(name, where, convolution, plan.strategy, why))
        with op.context, op.location, ir.InsertionPoint(op):
            op.result.replace_all_uses_with(_replacement(group, plan))
        op.erase()


def _suits_torch_mlir(convolution: Convolution) -> bool:
    """Its named ops are what other backends look for, but it gets only the plainest cases right."""
    windows = convolution.windows
    is_even = all(isinstance(w.pad_before, int) and w.pad_before == w.pad_after for w in windows)
    is_known = len(windows) == 2 or (len(windows) == 1 and convolution.groups == 1)
    return is_known and is_even and not convolution.is_transposed


def _replacement(group: Group[Convolution], plan: PortablePlan) -> ir.Value:
    bridge = Bridge(group)
    convolution, plan = bridge.checked((group.description, plan))
    operands = list(map(bridge.operand, group.operands, convolution.operand_shapes))
    scales = _scales(group) if convolution.element is Element.F32 else ()
    result = emit_convolution(convolution, plan, operands, scales)
    return to_torch(result.value, convolution.element, group.results[0])


def _scales(group: Group[Convolution]) -> tuple[float, ...]:
    """The steps of a dequantized input and weight, and the bias's if that is their product."""
    source, weight, *bias = (_scale(operand.value) for operand in group.operands)
    if source is None or weight is None:
        return ()
    matching = (step for step in bias if step and math.isclose(step, source * weight, rel_tol=1e-6))
    return (source, weight, *matching)


def _scale(value: ir.Value) -> float | None:
    op = producer(value)
    found = quantization.parameters(op) if name_of(op) in quantization.DEQUANTIZERS else None
    scale = found.scales.item() if found and not found.scales.ndim else 0
    return scale if _LEAST_SCALE < scale < 1 / _LEAST_SCALE else None
