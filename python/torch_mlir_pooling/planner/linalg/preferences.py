"""Which strategies to try for a pooling, the best first. docs/linalg.md has the measurements."""

import math
from typing import TypeAlias

from ...ops.axes import Axis
from ...ops.elements import Element
from ...ops.pooling import Scatter, most_taps
from .stages import Request

# A strategy, whether to try it, and the reason that the report gives if it applies.
Preference: TypeAlias = tuple[str, bool, str]

_NONE_FASTER = "no other form is much faster for this window"


def preferences(request: Request) -> list[tuple[str, str]]:
    """Names of strategies with their reasons. The last one applies to every request."""
    is_structured = request.tuning.structured and request.in_any_order and _is_constant(request)
    wanted = [
        ("reduction", True, "one window covers the plane"),
        *(_structured(request) if is_structured else _gathered(request)),
        ("loops", True, "the windows are too long to unroll, or known only at run time"),
    ]
    return [(strategy, reason) for strategy, is_wanted, reason in wanted if is_wanted]


def _is_constant(request: Request) -> bool:
    """Whether the windows are affine, and of a size that is fixed or is the input's own."""
    return all(request.is_affine(a) and (a.covers or a.most_taps is not None) for a in request.axes)


def _pooled_axes(request: Request) -> int:
    return sum(axis.most_taps != 1 for axis in request.axes)


def _is_planar(request: Request) -> bool:
    """Whether the backend has vector code for a `window` over this many axes."""
    return _pooled_axes(request) == request.tuning.vectorised_window_rank


def _overlaps_little(request: Request) -> bool:
    return _shared_reads(request) <= request.tuning.most_shared_reads


def _shared_reads(request: Request) -> float:
    """How many windows hold one input, on average."""
    advance = math.prod((a.most_taps if a.covers else a.most_advance) or 1 for a in request.axes)
    return most_taps(request.axes) / advance


def _structured(request: Request) -> list[Preference]:
    """`window` is the plainest IR, so another form comes first only where it is clearly faster."""
    has_long_axis = not all(axis.covers or request.is_short([axis]) for axis in request.axes)
    return [
        ("window", request.is_small, "the job is too small for another form to be faster"),
        ("factored", has_long_axis, "a long window is a few short ones in turn"),
        *_by_innermost_dimension(request),
        ("shifts", True, "a short window is fastest with its taps unrolled"),
        ("separable", _pooled_axes(request) > 1, "each axis alone has few taps"),
        ("window", True, "the window is too long to unroll"),
    ]


def _by_innermost_dimension(request: Request) -> list[Preference]:
    """What vectorises depends on the dimension along which memory runs."""
    if request.row is None:
        is_cheap = request.is_short(request.axes) or _overlaps_little(request)
        return [("window", _is_planar(request) and is_cheap, _NONE_FASTER)]
    row = request.axes[request.row]
    if row.covers and not row.is_identity:
        return [("separable", True, "the innermost axis is one plain reduction")]
    if row.is_dense:
        return []
    if _pooled_axes(request) > 1 and _repays_two_passes(request):
        return [("separable", True, "the outer axes are reduced as whole rows, then the last")]
    return [("window", not _repays_unrolling(request, row), _NONE_FASTER)]


def _repays_two_passes(request: Request) -> bool:
    """Whether a strided row has work enough to vectorise the outer axes in a pass of their own."""
    tuning, element, taps = request.tuning, request.pooling.element, most_taps(request.axes)
    if not element.is_float and element.bits < Element.I32.bits:
        # A vector holds so many small integers that even a short first pass pays.
        return taps > tuning.tiny_window
    # Windows that do not overlap at all leave a small temporary tensor, so they do repay it.
    saves_little = _is_planar(request) and _shared_reads(request) > 1 and _overlaps_little(request)
    return taps > tuning.few_taps and not saves_little


def _repays_unrolling(request: Request, row: Axis) -> bool:
    """Whether unrolled taps beat `window` along a strided row, where they give scalar code."""
    element = request.pooling.element
    # Half floats are slow to widen one at a time.
    if element.widened is not element or not request.is_short(request.axes):
        return False
    if most_taps(request.axes) <= request.tuning.tiny_window:
        return True
    # Where `window` is vectorised, a padded copy takes most of the time in either form.
    is_vectorised = _is_planar(request) and isinstance(row.length, int)
    return not (is_vectorised and any(axis.is_padded for axis in request.axes))


def _gathered(request: Request) -> list[Preference]:
    """For windows with no affine form, for indices and gradients, and for a GPU."""
    pooling, tuning = request.pooling, request.tuning
    taps = most_taps(request.axes)
    several = _pooled_axes(request) > 1
    is_coalesced = not request.vectors_run_along_row
    return [
        ("gather", is_coalesced, "neighbouring results read neighbouring elements"),
        ("gather", isinstance(pooling.operation, Scatter), "each index lies in its own window"),
        ("gather", pooling.has_indices, "a small window, whose indices need no temporary"),
        (
            "separable",
            pooling.is_backward or (several and taps > tuning.few_taps),
            "each axis alone has few taps",
        ),
        ("gather", True, "a small window is read in place"),
        ("window", tuning.structured and taps < math.inf, "the window is too long to unroll"),
    ]
