"""Which linalg to emit for a pooling. docs/architecture.md has the reasons for each choice."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..description.axes import Axis, Sliding
from ..description.pooling import Max, Pooling, Scatter, most_taps
from ..description.sizes import maximum, provably
from ..errors import InputError

# No generic unrolls more taps than this, so the IR does not grow with the kernel beyond it.
UNROLL_LIMIT = 32
# Up to this many taps, one pass beats the temporary tensor that two passes need.
_FEW_TAPS = 9
# A padded copy may always be this much longer than the input, however short that is.
_HARMLESS_PAD = 4096

TARGETS = ("cpu", "gpu")


class Form(enum.Enum):
    """How one generic reads its taps."""

    MAPS = "a reduction loop per axis, through the indexing maps of a padded copy"
    SHIFTS = "one input per tap, each a shifted slice of a padded copy"
    GATHER = "one clamped `tensor.extract` per tap"
    LOOPS = "`scf.for` over the real taps, inside an all-parallel generic"


@dataclass(frozen=True)
class Stage:
    """One generic, which reduces the axes with these numbers."""

    axes: tuple[int, ...]
    form: Form


Stages = tuple[Stage, ...]


@dataclass(frozen=True)
class Plan:
    strategy: str
    reason: str
    stages: Stages


def _is_mappable(axis: Axis) -> bool:
    """Whether an affine map onto a padded copy of reasonable size reaches the axis's taps."""
    if not (isinstance(axis, Sliding) and isinstance(axis.stride * axis.dilation, int)):
        return False
    added = maximum(axis.pad_before, axis.pad_after + (axis.stride if axis.ceil_mode else 0))
    length = axis.length if isinstance(axis.length, int) else 0
    return not provably(added > max(length, _HARMLESS_PAD))


def _is_unrollable(axes: Sequence[Axis]) -> bool:
    return 0 < most_taps(axes) <= UNROLL_LIMIT


def _is_dense(axis: Axis) -> bool:
    return isinstance(axis, Sliding) and axis.stride == 1


def _is_padded(axis: Axis) -> bool:
    return not isinstance(axis, Sliding) or axis.leaves_front or axis.leaves_back


def _at_once(pooling: Pooling, form: Form, applies: bool = True) -> Stages | None:
    return (Stage(tuple(range(len(pooling.axes))), form),) if applies else None


def _window(pooling: Pooling) -> Stages | None:
    return _at_once(pooling, Form.MAPS, all(map(_is_mappable, pooling.gathering_axes)))


def _reduction(pooling: Pooling) -> Stages | None:
    if pooling.is_backward or not all(axis.covers for axis in pooling.axes):
        return None
    # A sum of unknown length needs compensation, so get the static axes out of its way first.
    static = tuple(n for n, axis in enumerate(pooling.axes) if isinstance(axis.length, int))
    dynamic = tuple(n for n in range(len(pooling.axes)) if n not in static)
    if static and dynamic and not isinstance(pooling.operation, Max):
        return Stage(static, Form.MAPS), Stage(dynamic, Form.MAPS)
    return _at_once(pooling, Form.MAPS)


def _shifts(pooling: Pooling) -> Stages | None:
    applies = bool(_window(pooling)) and _is_unrollable(pooling.axes) and not pooling.has_indices
    return _at_once(pooling, Form.SHIFTS, applies)


def _gather(pooling: Pooling) -> Stages | None:
    return _at_once(pooling, Form.GATHER, _is_unrollable(pooling.gathering_axes))


def _separable(pooling: Pooling) -> Stages | None:
    axes = pooling.gathering_axes
    if len(axes) < 2 or isinstance(pooling.operation, Scatter):
        return None
    *outer, last = range(len(axes))

    def stage(*numbers: int) -> Stage:
        group = [axes[number] for number in numbers]
        if not _is_unrollable(group):
            return Stage(numbers, Form.MAPS if all(map(_is_mappable, group)) else Form.LOOPS)
        # A gather is contiguous, and so fast, on every axis but the last.
        shifts = all(_is_mappable(a) and _is_dense(a) for a in group) and not pooling.has_indices
        is_wide = most_taps(group) > _FEW_TAPS and _is_dense(axes[last])
        return Stage(
            numbers, Form.SHIFTS if shifts and (is_wide or last in numbers) else Form.GATHER
        )

    together = _is_unrollable(axes[:-1])
    stages = [stage(*outer)] if together else [stage(number) for number in outer]
    # Ties resolve in row-major order, and a gradient grows with each stage: both go inside out.
    if pooling.has_indices or pooling.is_backward:
        return stage(last), *reversed(stages)
    return *stages, stage(last)


def _loops(pooling: Pooling) -> Stages | None:
    return _at_once(pooling, Form.LOOPS)


# Each gives its stages, or None where its precondition does not hold.
STRATEGIES: dict[str, Callable[[Pooling], Stages | None]] = {
    "window": _window,
    "reduction": _reduction,
    "shifts": _shifts,
    "gather": _gather,
    "separable": _separable,
    "loops": _loops,
}


def check_options(strategy: str | None, target: str) -> None:
    if strategy is not None and strategy not in STRATEGIES:
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(STRATEGIES)}")
    if target not in TARGETS:
        raise InputError(f"target is {target!r}, but must be one of {', '.join(TARGETS)}")


def _preferences(pooling: Pooling, target: str, pools_innermost: bool) -> list[tuple[str, str]]:
    """The strategies to try, the fastest first, each with the reason why it would be."""
    axes = pooling.gathering_axes
    taps = most_taps(axes)
    pools_several_axes = sum(axis.most_taps != 1 for axis in axes) > 1
    few = taps <= _FEW_TAPS or not pools_several_axes
    gathers_well = target == "gpu" or not pools_innermost
    plain = not (gathers_well or pooling.has_indices or pooling.is_backward)
    wanted = [
        ("reduction", True, "one window covers the plane"),
        ("shifts", plain and not any(map(_is_padded, axes)), "a small window with no padding"),
        ("shifts", plain and few and all(map(_is_dense, axes)), "a small window at stride 1"),
        ("gather", gathers_well, "neighbouring results read neighbouring elements, with no copy"),
        ("gather", isinstance(pooling.operation, Scatter), "each index lies in its own window"),
        ("gather", pooling.has_indices, "a small window, whose indices need no temporary"),
        ("gather", few and not pooling.is_backward, "a small window needs no padded copy"),
        ("separable", pools_several_axes or pooling.is_backward, "each axis alone has few taps"),
        ("gather", True, "a small window needs no padded copy"),
        ("window", target == "cpu" and taps < float("inf"), "the window is too long to unroll"),
        ("loops", True, "the windows are too long to unroll, or known only at run time"),
    ]
    return [(strategy, reason) for strategy, is_wanted, reason in wanted if is_wanted]


def plan(pooling: Pooling, forced: str | None, target: str, order: Sequence[int]) -> Plan:
    """Plan for a source whose dimensions lie in memory in `order`."""
    operation = pooling.operation
    if isinstance(operation, Scatter) and not operation.within_windows:
        choices = [("loops", "the indices may point anywhere, so their reach is measured first")]
    elif pooling.is_fractional:
        choices = [("loops", "the samples decide where the windows start")]
    else:
        choices = [(forced, "forced")] if forced else []
        choices += _preferences(pooling, target, order[-1] >= len(pooling.batch))
    name, reason, stages = next(
        (name, reason, stages) for name, reason in choices if (stages := STRATEGIES[name](pooling))
    )
    if forced not in (None, name):
        reason += f"; {forced} was forced, but does not apply"
    return Plan(name, reason, stages)
