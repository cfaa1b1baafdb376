"""Which kernel a convolution gets."""

from ...ops.convolution import Convolution
from ...ops.elements import Element
from ...ops.sizes import ceil_div, is_constant, minimum, product
from ..dispatch import forced_or_fastest
from ..gpu.convolution import ProductPlan, WeightedPoolPlan
from .depthwise import DepthwisePlan
from .direct import DirectPlan
from .lanewise import LanewisePlan
from .problem import ConvolutionPlan, Problem
from .winograd import WinogradPlan

# The first that applies and pays is taken. A CPU's plans do not apply on a GPU, nor the reverse.
PLANS: tuple[type[ConvolutionPlan], ...] = (
    *(WinogradPlan, DepthwisePlan, LanewisePlan, DirectPlan),
    *(WeightedPoolPlan, ProductPlan),
)
CONVOLUTION_STRATEGIES = tuple(dict.fromkeys(plan.name for plan in PLANS))

# A transposed kernel has code or weights for each phase, and stages all that its taps span.
_MOST_PHASES = 4096
_MOST_PHASES_PER_TAP = 64
_MOST_SPANNED_ELEMENTS = 2**24


def obstacle(convolution: Convolution) -> str | None:
    """Why no kernel takes it, if none does."""
    if convolution.element.widened is not Element.F32:
        return f"it is in {convolution.element}"
    if not convolution.is_transposed:
        return None
    windows = convolution.windows
    if not is_constant(tuple(window.pad_before for window in windows)):
        return "only run time knows its padding"
    most = minimum(_MOST_PHASES, _MOST_PHASES_PER_TAP * product(convolution.kernel))
    if product(window.stride for window in windows) > most:
        return f"it is transposed, and its strides multiply to more than {most}"
    spanned = product(ceil_div(window.span, window.stride) for window in windows)
    if spanned * convolution.channels > _MOST_SPANNED_ELEMENTS:
        return f"it is transposed, and its window spans more than {_MOST_SPANNED_ELEMENTS} elements"
    return None


def plan_convolution(problem: Problem, forced: str | None = None) -> ConvolutionPlan:
    """For a convolution with no `obstacle`."""
    return forced_or_fastest((kind.attempt(problem) for kind in PLANS), forced)
