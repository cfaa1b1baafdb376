"""Whether, and how, a pooling on tensors runs as a kernel inside IREE."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ..ops.pooling import Max, Numbering, Pooling, Scatter
from ..ops.sizes import OWN_SYMBOLS, Shape, Size, minimum, product, provably, substitute
from .kernels.choice import plan_kernel
from .kernels.plan import KernelPlan
from .kernels.problem import canonical
from .targets.kernel_tuning import KernelTuning


@dataclass(frozen=True)
class DispatchPlan:
    """`sizes` are the values of the kernel's symbols, and each workgroup does one share."""

    strategy: str
    reason: str
    kernel: KernelPlan = field(metadata=OWN_SYMBOLS)
    sizes: Shape
    workgroups: Size
    scratch_bytes: Size
    # Whether the scratch is a tensor, because it is too large for a worker's stack.
    binds_scratch: bool


def obstacle(pooling: Pooling, order: Sequence[int]) -> str | None:
    """Why no kernel can run this pooling on a source in this memory order, if none can."""
    if 0 in pooling.source_shape or 0 in pooling.result_shape:
        return "there is nothing to read"
    if isinstance(pooling.operation, Scatter) and pooling.operation.indices is not Numbering.PLANE:
        return "an index may name another plane"
    if _trailing_batch(pooling, order) is None:
        return "the spatial axes are not together and in order"
    return None


def drawback(pooling: Pooling, tuning: KernelTuning) -> str | None:
    """Why linalg is better for this pooling than a kernel, if it is."""
    elements = product(pooling.source_shape) + product(pooling.result_shape)
    if provably(elements < tuning.smallest_dispatch):
        return "the op is tiny, and IREE can fuse it with its neighbours"
    if pooling.operand_count == 1 and all(axis.is_identity for axis in pooling.axes):
        return "each window is one element, so IREE can fuse the op with its neighbours"
    return None


def _trailing_batch(pooling: Pooling, order: Sequence[int]) -> int | None:
    """How many batch dimensions follow the spatial axes in memory, if those lie together."""
    spatial = list(range(len(pooling.batch), len(order)))
    start = list(order).index(spatial[0])
    if list(order[start : start + len(spatial)]) != spatial:
        return None
    # The samples of fractional windows are laid out by batch item and then by channel.
    if pooling.is_fractional and not _ascends([n for n in order if n not in spatial]):
        return None
    return len(order) - start - len(spatial)


def _ascends(numbers: list[int]) -> bool:
    return numbers == sorted(numbers)


def plan_dispatch(
    pooling: Pooling, forced: str | None, tuning: KernelTuning, order: Sequence[int]
) -> DispatchPlan:
    """Plan a pooling that has no `obstacle`."""
    batch = [pooling.batch[n] for n in order if n < len(pooling.batch)]
    leading = len(batch) - (_trailing_batch(pooling, order) or 0)
    stored = replace(pooling, batch=(product(batch[:leading]), product(batch[leading:])))
    if pooling.has_indices:
        stored = replace(stored, operation=Max(Numbering.PLANE))
    problem, sizes = canonical(stored, channels_last=True)
    kernel = plan_kernel(problem, tuning, forced)
    work = substitute(kernel.work, dict(enumerate(sizes)))
    return DispatchPlan(
        kernel.name,
        kernel.reason,
        kernel,
        sizes,
        workgroups=minimum(work.useful_shares, tuning.most_workgroups),
        scratch_bytes=work.scratch_bytes,
        binds_scratch=not provably(kernel.work.scratch_bytes <= tuning.stack_bytes),
    )
