"""Which of the GPU's kernels a pooling gets."""

import math
from dataclasses import replace

from ...ops.pooling import Max, Numbering, Pooling, Scatter
from ...ops.sizes import product, provably, substitute
from ..dispatch import DispatchPlan, dispatch_grid, forced_or_fastest
from ..kernels.problem import canonical
from ..targets.gpu_tuning import GpuTuning
from .columns import ColumnsPlan
from .pools import PoolPlan, window_taps
from .stages import StagesPlan
from .teams import TeamsPlan

# In the order in which they are tried. The last always applies.
_IN_ORDER: tuple[type[PoolPlan], ...] = (StagesPlan, TeamsPlan, ColumnsPlan)
GPU_KERNELS = tuple(kernel.name for kernel in _IN_ORDER)


def grid_obstacle(pooling: Pooling) -> str | None:
    """Why no kernel can run it, if none can."""
    if isinstance(pooling.operation, Scatter) and not pooling.operation.within_windows:
        return "the indices may point anywhere"
    return None


def grid_drawback(pooling: Pooling, tuning: GpuTuning) -> str | None:
    """Why linalg is better for it than a kernel, if it is."""
    is_long = tuning.most_taps_per_team < window_taps(pooling.gathering_axes) < math.inf
    are_few = provably(product(pooling.result_shape) * PoolPlan.threads < tuning.fewest_threads)
    if is_long and are_few and all(axis.covers for axis in pooling.axes):
        return "a few huge windows need more than a workgroup each"
    return None


def plan_grid(
    pooling: Pooling, channels_last: bool, tuning: GpuTuning, forced: str | None
) -> DispatchPlan:
    """The kernel `forced` if that applies, planned as for a large tensor, and else the fastest."""
    operation = pooling.operation
    if isinstance(operation, Scatter):
        # Each result gathers from its windows, so those must stay, as they do for a max.
        pooling = replace(pooling, operation=Max(Numbering.PLANE))
    problem, sizes = canonical(pooling, channels_last)
    problem = substitute(problem, dict(enumerate(sizes)))
    problem = replace(problem, pooling=replace(problem.pooling, operation=operation))
    tuning = replace(tuning, fewest_threads=0) if forced else tuning
    attempts = (kind.attempt(problem, tuning) for kind in _IN_ORDER)
    return dispatch_grid(forced_or_fastest(attempts, forced))
