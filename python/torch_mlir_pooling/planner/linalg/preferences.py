"""Which strategies to try for a pooling, the best first. docs/linalg.md has the measurements."""

import math
from typing import TypeAlias

from ...description.axes import Axis
from ...description.elements import Element
from ...description.pooling import Scatter, most_taps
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
    return all(
        request.is_affine(axis) and (axis.covers or axis.most_taps is not None)
        for axis in request.axes
    )


def _pooled_axes(request: Request) -> int:
    return sum(axis.most_taps != 1 for axis in request.axes)


def _shared_reads(request: Request) -> float:
    """How many windows hold one input, on average."""
    advance = math.prod(
        (axis.most_taps if axis.covers else axis.most_advance) or 1 for axis in request.axes
    )
    return most_taps(request.axes) / advance


def _structured(request: Request) -> list[Preference]:
    """`window` is the plainest IR, so another form comes first only where it is clearly faster."""
    has_long_axis = not all(axis.covers or request.is_short([axis]) for axis in request.axes)
    row = None if request.row is None else request.axes[request.row]
    return [
        ("window", request.is_small, "the job is too small for another form to be faster"),
        ("factored", has_long_axis, "a long window is a few short ones in turn"),
        *(_across_channels(request) if row is None else _along_rows(request, row)),
        ("shifts", True, "a short window is fastest with its taps unrolled"),
        ("separable", _pooled_axes(request) > 1, "each axis alone has few taps"),
        ("window", True, "the window is too long to unroll"),
    ]


def _across_channels(request: Request) -> list[Preference]:
    """With channels last every form is vectorised, so only the number of taps read can differ."""
    tuning = request.tuning
    rereads_little = (
        request.is_short(request.axes) or _shared_reads(request) <= tuning.most_shared_reads
    )
    is_vectorised = _pooled_axes(request) == tuning.vectorised_window_rank
    return [("window", is_vectorised and rereads_little, _NONE_FASTER)]


def _along_rows(request: Request, row: Axis) -> list[Preference]:
    if row.covers and not row.is_identity:
        return [("separable", True, "the innermost axis is one plain reduction")]
    if row.is_dense:
        return []
    # From here on the row is strided, which makes unrolled taps scalar.
    tuning, element = request.tuning, request.pooling.element
    taps, axes = most_taps(request.axes), _pooled_axes(request)
    is_planar = axes == tuning.vectorised_window_rank
    if not element.is_float and element.bits < Element.I32.bits:
        # A vector holds so many small integers that even a short first stage pays.
        one_pass = taps <= tuning.tiny_window
    else:
        overlaps_little = 1 < _shared_reads(request) <= tuning.most_shared_reads
        one_pass = taps <= tuning.few_taps or (is_planar and overlaps_little)
    if axes > 1 and not one_pass:
        return [("separable", True, "the outer axes are reduced as whole rows, then the last")]
    # The padded copy takes most of the time in either form, and a lone half float is slow to widen.
    is_copied = is_planar and any(axis.is_padded for axis in request.axes)
    is_tied = is_copied and taps > tuning.tiny_window and isinstance(row.length, int)
    is_long = not request.is_short(request.axes)
    return [("window", is_tied or is_long or element.widened is not element, _NONE_FASTER)]


def _gathered(request: Request) -> list[Preference]:
    """For windows with no affine form, for indices and gradients, and for a GPU."""
    pooling, tuning = request.pooling, request.tuning
    taps = most_taps(request.axes)
    several = _pooled_axes(request) > 1
    along_rows = tuning.structured and request.row is not None
    return [
        ("gather", not along_rows, "neighbouring results read neighbouring elements"),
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
