"""Which kernel to emit for a problem."""

from dataclasses import replace

from ...description.elements import Element
from ...description.pooling import Max, Scatter
from ...description.sizes import provably
from ...errors import InputError
from ...targets.kernel_tuning import KernelTuning
from .channels_last import ChannelsLastPlan
from .gradient_fill import GradientFillPlan
from .line_buffer import LineBufferPlan
from .long_window import LongWindowPlan
from .plan import KernelPlan, Setting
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
FORCEABLE = KERNELS | {kernel.alias: kernel for kernel in _IN_ORDER}


def check_strategy(strategy: str | None) -> None:
    if strategy not in (None, *FORCEABLE):
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(KERNELS)}")


def plan_kernel(problem: Problem, tuning: KernelTuning, forced: str | None = None) -> KernelPlan:
    """The plan of the kernel `forced` if that applies, and else of the fastest that does."""
    pooling, setting = problem.pooling, Setting(problem, tuning)
    if isinstance(pooling.operation, Scatter):
        return ScatterPlan.attempt(setting)
    # No vector unit divides 64-bit integers.
    if pooling.is_fractional or (pooling.element is Element.I64 and pooling.operation != Max()):
        return ScalarPlan.attempt(setting)
    kernels = [FORCEABLE[forced]] if forced else []
    kernels += [kernel for kernel in _IN_ORDER if kernel.pays(setting)]
    fits = setting.divisors_fit_lanes
    kernels = [kernel for kernel in kernels if not (kernel.spans_windows and fits is False)]
    plan = next(plan for kernel in kernels if (plan := kernel.attempt(setting)))
    if plan.spans_windows and not provably(fits):
        return replace(plan, fallback=(fits, ScalarPlan.attempt(setting)))
    return plan


def reported_name(plan: KernelPlan, forced: str | None) -> str:
    """A kernel that was forced by its alias is reported by that name too."""
    return plan.alias if forced == plan.alias else plan.name
