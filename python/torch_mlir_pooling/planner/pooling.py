"""How the pass lowers one pooling for a target: to linalg, or to the dispatch of a kernel."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TypeAlias

from ..errors import InputError
from ..ops.axes.bordered import Bordered
from ..ops.epilogue import operands_of
from ..ops.pooling import Max, Numbering, Pooling, Scatter
from ..ops.sizes import product, provably
from .convolution.choice import CONVOLUTION_STRATEGIES, PLANS
from .dispatch import DispatchPlan, GridKernel, dispatch_of
from .gpu.choice import GPU_KERNELS, grid_drawback, grid_obstacle, plan_grid
from .kernels.choice import KERNELS, plan_kernel
from .kernels.problem import canonical
from .linalg import strategies
from .linalg.stages import LinalgPlan
from .targets.target import Target

# Each kind has a `strategy` and a `reason`, for the report.
LoweringPlan: TypeAlias = LinalgPlan | DispatchPlan


def strategy_names(target: Target) -> list[str]:
    """The names that can be forced for `target`."""
    if not target.has_kernels:
        return [*strategies.STRATEGIES]
    if target.grid:
        convolutions = (plan.name for plan in PLANS if issubclass(plan, GridKernel))
        return [*strategies.STRATEGIES, *GPU_KERNELS, *convolutions]
    return [*strategies.STRATEGIES, *KERNELS, *CONVOLUTION_STRATEGIES]


def check_strategy(strategy: str | None, names: Collection[str]) -> None:
    if strategy not in (None, *names):
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(names)}")


def plan_lowering(
    pooling: Pooling,
    forced: str | None,
    target: Target,
    order: Sequence[int],
) -> LoweringPlan:
    """Plan for a source whose dimensions lie in memory in `order`."""
    if not target.has_kernels or forced in strategies.STRATEGIES:
        return strategies.plan(pooling, forced, target, order)
    why_linalg = _obstacle(pooling, order, target) or (
        None if forced or needs_kernel(pooling) else _drawback(pooling, target)
    )
    if why_linalg is None:
        return _plan_kernel(pooling, forced, target, order)
    linalg = strategies.plan(pooling, None, target, order)
    return replace(linalg, reason=f"{linalg.reason}; linalg and no kernel, since {why_linalg}")


def needs_kernel(pooling: Pooling) -> bool:
    """Whether it has taken in neighbours that its linalg form has no place for."""
    has_border = any(isinstance(axis, Bordered) for axis in pooling.axes)
    return bool(pooling.prologue or operands_of(pooling.epilogue) or has_border)


def _obstacle(pooling: Pooling, order: Sequence[int], target: Target) -> str | None:
    """Why no kernel can run this pooling on a source in this memory order, if none can."""
    if 0 in pooling.source_shape or 0 in pooling.result_shape:
        return "there is nothing to read"
    if isinstance(pooling.operation, Scatter) and pooling.operation.indices is not Numbering.PLANE:
        return "an index may name another plane"
    if _trailing_batch(pooling, order) is None:
        return "the spatial axes are not together and in order"
    return grid_obstacle(pooling) if target.grid else None


def _drawback(pooling: Pooling, target: Target) -> str | None:
    """Why linalg is better for this pooling than a kernel, if it is."""
    elements = product(pooling.source_shape) + product(pooling.result_shape)
    if target.kernels and provably(elements < target.kernels.smallest_dispatch):
        return "the op is tiny, and IREE can fuse it with its neighbours"
    if pooling.operand_count == 1 and all(axis.is_identity for axis in pooling.axes):
        return "each window is one element, so IREE can fuse the op with its neighbours"
    return grid_drawback(pooling, target.grid) if target.grid else None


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


def _plan_kernel(
    pooling: Pooling, forced: str | None, target: Target, order: Sequence[int]
) -> DispatchPlan:
    """Plan a pooling that has no obstacle."""
    batch = [pooling.batch[n] for n in order if n < len(pooling.batch)]
    leading = len(batch) - (_trailing_batch(pooling, order) or 0)
    is_last = leading < len(batch)
    sides = (product(batch[:leading]), product(batch[leading:]))
    stored = replace(pooling, batch=sides if is_last else tuple(batch))
    if pooling.has_indices:
        stored = replace(stored, operation=Max(Numbering.PLANE))
    if target.grid:
        return plan_grid(stored, is_last, target.grid, forced)
    assert target.kernels
    problem, sizes = canonical(stored, channels_last=is_last)
    return dispatch_of(plan_kernel(problem, target.kernels, forced), sizes, target.kernels)
