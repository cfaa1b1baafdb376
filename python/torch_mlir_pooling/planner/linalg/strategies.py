"""The ways to lower a pooling to linalg, and the choice of one. See docs/linalg.md."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ...ops.pooling import Numbering, Pooling, Scatter, most_taps
from ...ops.sizes import product, provably
from ..targets.target import Target
from .global_windows import global_stages
from .long_windows import factors
from .preferences import preferences
from .stages import Form, LinalgPlan, Request, Search, Stages


def _window(request: Request) -> Stages | None:
    return request.at_once(Form.WINDOW) if all(map(request.is_affine, request.axes)) else None


def _reduction(request: Request) -> Stages | None:
    return global_stages(request) if all(axis.covers for axis in request.axes) else None


def _shifts(request: Request) -> Stages | None:
    is_affine = all(map(request.is_affine, request.axes))
    applies = is_affine and request.is_short(request.axes) and request.in_any_order
    return request.at_once(Form.SLICES) if applies else None


def _gather(request: Request) -> Stages | None:
    return request.at_once(Form.GATHER) if request.is_short(request.axes) else None


def _separable(request: Request) -> Stages | None:
    axes = request.axes
    if len(axes) < 2 or isinstance(request.pooling.operation, Scatter):
        return None
    *outer, last = request.outside_in if request.in_any_order else range(len(axes))
    together = request.is_short(axes[number] for number in outer)
    groups = [*([outer] if together else [[number] for number in outer]), [last]]
    needed = [group for group in groups if not all(axes[number].is_identity for number in group)]
    stages = [request.stage(group, _best_form(request, group)) for group in needed or [[last]]]
    # Ties resolve in row-major order, and a gradient grows with each stage: both go inside out.
    return tuple(stages if request.in_any_order else reversed(stages))


def _best_form(request: Request, numbers: list[int]) -> Form:
    """The form in which one stage of `separable` reduces these axes."""
    group = [request.axes[number] for number in numbers]
    is_affine = all(map(request.is_affine, group))
    if not request.is_short(group):
        return Form.WINDOW if is_affine and request.tuning.structured else Form.LOOPS
    if not (is_affine and request.in_any_order):
        return Form.GATHER
    if numbers == [request.row] and group[0].covers:
        return Form.WINDOW
    may_copy = request.tuning.structured or not any(axis.is_padded for axis in group)
    return Form.SLICES if may_copy else Form.GATHER


def _factored(request: Request) -> Stages | None:
    tuning = request.tuning
    if not request.in_any_order or most_taps(request.axes) > tuning.longest_factored_window:
        return None
    stages = []
    for number in request.outside_in:
        axis = request.axes[number]
        if not (axis.sliding and request.is_affine(axis)):
            return None
        for window in [] if axis.is_identity else factors(axis.sliding, request.is_max, tuning):
            unrolls = most_taps([window]) <= tuning.unroll_limit and not axis.covers
            form = Form.SLICES if unrolls else Form.WINDOW
            stages.append(request.stage_of({number: window}, form))
    return tuple(stages) if any(stage.form is Form.SLICES for stage in stages) else None


def _loops(request: Request) -> Stages | None:
    return request.at_once(Form.LOOPS)


# Each gives its stages, or None where its precondition does not hold.
STRATEGIES: dict[str, Callable[[Request], Stages | None]] = {
    "window": _window,
    "reduction": _reduction,
    "shifts": _shifts,
    "gather": _gather,
    "separable": _separable,
    "factored": _factored,
    "loops": _loops,
}


def plan(pooling: Pooling, forced: str | None, target: Target, order: Sequence[int]) -> LinalgPlan:
    """Plan for a source whose dimensions lie in memory in `order`."""
    found = _first_that_applies(Request(pooling, order, target.linalg), forced)
    return replace(found, compares_bits=target.linalg.flushes_subnormals)


def _search(request: Request, scatter: Scatter) -> Search:
    pooling, widest = request.pooling, request.tuning.widest_search
    sources = pooling.outputs if scatter.indices is Numbering.PLANE else pooling.source_shape
    is_small = provably(product(sources) <= widest)
    return Search(None if is_small else widest, request.tuning.spreads_reductions)


def _first_that_applies(request: Request, forced: str | None) -> LinalgPlan:
    # In two cases an operand decides the windows, so there are no stages to plan.
    operation = request.pooling.operation
    if isinstance(operation, Scatter) and not operation.within_windows:
        reason = "the indices may point anywhere, so their reach is measured first"
        return LinalgPlan("loops", reason, stages=(), search=_search(request, operation))
    if request.pooling.is_fractional:
        return LinalgPlan("loops", "the samples decide where the windows start", stages=())
    choices = ([(forced, "forced")] if forced else []) + preferences(request)
    return next(
        LinalgPlan(name, reason, stages)
        for name, reason in choices
        if (stages := STRATEGIES[name](request))
    )
