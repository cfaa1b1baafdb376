"""Which kernel to emit for a problem."""

from dataclasses import replace

from ...ops.elements import Element
from ...ops.pooling import Max, Scatter
from ...ops.sizes import provably
from ..targets.kernel_tuning import KernelTuning
from .channels_last import ChannelsLastPlan
from .gradient_fill import GradientFillPlan
from .line_buffer import LineBufferPlan
from .long_window import LongWindowPlan
from .plan import KernelPlan, PlanningContext
from .problem import Problem
from .row_cache import RowCachePlan
from .row_shuffle import RowShufflePlan
from .scalar import ScalarPlan
from .scatter import ScatterPlan
from .small_plane import SmallPlanePlan

# The kernels for windows, in the order in which they are tried. The last always applies.
_IN_ORDER: tuple[type[KernelPlan], ...] = (
    SmallPlanePlan,
    RowCachePlan,
    RowShufflePlan,
    LineBufferPlan,
    LongWindowPlan,
    GradientFillPlan,
    ChannelsLastPlan,
    ScalarPlan,
)
KERNELS = {kernel.name: kernel for kernel in _IN_ORDER}


def plan_kernel(problem: Problem, tuning: KernelTuning, forced: str | None = None) -> KernelPlan:
    """The plan of the kernel `forced` if that applies, and else of the fastest that does."""
    pooling, context = problem.pooling, PlanningContext(problem, tuning)
    if isinstance(pooling.operation, Scatter):
        return ScatterPlan.attempt(context)
    # No vector unit divides 64-bit integers.
    if pooling.is_fractional or (pooling.element is Element.I64 and pooling.operation != Max()):
        return ScalarPlan.attempt(context)
    kernels = [KERNELS[forced]] if forced else []
    kernels += [kernel for kernel in _IN_ORDER if kernel.pays_for(context)]
    fits = context.divisors_fit_lanes
    kernels = [kernel for kernel in kernels if not (kernel.spans_windows and fits is False)]
    plan = next(plan for kernel in kernels if (plan := kernel.attempt(context)))
    if plan.spans_windows and not provably(fits):
        return replace(plan, fallback=(fits, ScalarPlan.attempt(context)))
    return plan
