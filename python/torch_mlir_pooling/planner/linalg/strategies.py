"""Which linalg to emit for a pooling. docs/architecture.md has the reasons for each choice."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ...description.axes import Axis
from ...description.pooling import Max, Pooling, Scatter, most_taps
from ...description.sizes import maximum, provably
from ...errors import InputError
from ...targets.target import Target
from .stages import (
    LONG_WINDOW,
    LONGEST_PLAIN_STAGE,
    SHORT_WINDOW,
    UNROLL_LIMIT,
    Form,
    Stage,
    Stages,
    factors,
    folded,
)

# Up to this many taps, one pass beats the temporary tensor that two passes need.
_FEW_TAPS = 9
# A padded copy may always be this much longer than the input, however short that is.
_HARMLESS_PAD = 4096
# IREE vectorises one reduction over a plane only if its size is a multiple of this.
_LANES = 16


@dataclass(frozen=True)
class LinalgPlan:
    strategy: str
    reason: str
    stages: Stages


@dataclass(frozen=True)
class _Setting:
    pooling: Pooling
    # Whether vectors will run along a pooled axis: on the CPU, with channels first.
    along_rows: bool

    @property
    def is_plain(self) -> bool:
        """A forward pooling whose taps may be combined in any order."""
        return not (self.pooling.has_indices or self.pooling.is_backward)

    @property
    def is_max(self) -> bool:
        return isinstance(self.pooling.operation, Max)

    def stage(self, numbers: Iterable[int], form: Form) -> Stage:
        axes = self.pooling.gathering_axes
        return Stage({number: axes[number] for number in numbers}, form)

    def at_once(self, form: Form, applies: bool = True) -> Stages | None:
        return (self.stage(range(len(self.pooling.axes)), form),) if applies else None


def _is_mappable(axis: Axis) -> bool:
    """Whether an affine map onto a padded copy of reasonable size reaches the axis's taps."""
    if axis.sliding is None:
        return False
    axis = axis.sliding
    if not isinstance(axis.stride * axis.dilation, int):
        return False
    added = maximum(axis.pad_before, axis.pad_after + (axis.stride if axis.ceil_mode else 0))
    length = axis.length if isinstance(axis.length, int) else 0
    return not provably(added > max(length, _HARMLESS_PAD))


def _is_short(axes: Sequence[Axis]) -> bool:
    return 0 < most_taps(axes) <= SHORT_WINDOW


def _window(setting: _Setting) -> Stages | None:
    return setting.at_once(Form.MAPS, all(map(_is_mappable, setting.pooling.gathering_axes)))


def _reduction(setting: _Setting) -> Stages | None:
    axes = setting.pooling.axes
    if setting.pooling.is_backward or not all(axis.covers for axis in axes):
        return None
    static = [number for number, axis in enumerate(axes) if isinstance(axis.length, int)]
    dynamic = [number for number in range(len(axes)) if number not in static]
    if not dynamic:
        return _in_steps(setting) or setting.at_once(Form.MAPS)
    if static and not setting.is_max:
        # A sum of unknown length needs compensation, so get the static axes out of its way first.
        is_short = most_taps(axes[number] for number in static) <= LONGEST_PLAIN_STAGE
        groups = [static] if is_short else [[number] for number in static]
        return tuple(setting.stage(numbers, Form.MAPS) for numbers in (*groups, dynamic))
    return setting.at_once(Form.MAPS)


def _in_steps(setting: _Setting) -> Stages | None:
    """Reduce a static plane in steps that IREE vectorises, where it would not a single one."""
    axes = setting.pooling.axes
    *outer, last = range(len(axes))
    taps, width = most_taps(axes), axes[last].most_taps or 0
    is_vectorised = taps % _LANES == 0 and (taps <= LONG_WINDOW or setting.is_max)
    if is_vectorised or taps <= SHORT_WINDOW or width < 4:
        return None
    if not (setting.along_rows and setting.is_plain):
        return None

    def alone(number: int) -> list[Stage]:
        length = axes[number].most_taps or 0
        # A compensated sum is not vectorised either, so no stage may be long enough to need one.
        folds = length > LONGEST_PLAIN_STAGE or length == taps
        windows = folded(length) if folds else [axes[number]] if length > 1 else []
        return [Stage({number: w}, Form.MAPS if w.covers else Form.SHIFTS) for w in windows]

    if 1 < taps / width <= LONGEST_PLAIN_STAGE:
        across = [setting.stage(outer, Form.MAPS)]
    else:
        across = [stage for number in outer for stage in alone(number)]
    rows_fill_vectors = width % _LANES == 0 and width <= LONGEST_PLAIN_STAGE
    return (*alone(last), *across) if rows_fill_vectors else (*across, *alone(last))


def _shifts(setting: _Setting) -> Stages | None:
    applies = bool(_window(setting)) and _is_short(setting.pooling.axes) and setting.is_plain
    return setting.at_once(Form.SHIFTS, applies)


def _gather(setting: _Setting) -> Stages | None:
    return setting.at_once(Form.GATHER, _is_short(setting.pooling.gathering_axes))


def _separable(setting: _Setting) -> Stages | None:
    axes = setting.pooling.gathering_axes
    if len(axes) < 2 or isinstance(setting.pooling.operation, Scatter):
        return None
    *outer, last = range(len(axes))

    def form(*numbers: int) -> Form:
        group = [axes[number] for number in numbers]
        is_mappable = all(map(_is_mappable, group))
        if not _is_short(group):
            return Form.MAPS if is_mappable else Form.LOOPS
        if not (is_mappable and setting.is_plain):
            return Form.GATHER
        # A gather is contiguous, and so saves the padded copy for free, on every axis but the last.
        is_wide = most_taps(group) > _FEW_TAPS and all(a.is_dense for a in [*group, axes[last]])
        worth_a_copy = (setting.is_max or axes[last].is_dense) if last in numbers else is_wide
        return Form.SHIFTS if worth_a_copy or not any(a.is_padded for a in group) else Form.GATHER

    groups = [outer] if _is_short(axes[:-1]) else [[number] for number in outer]
    stages = [setting.stage(numbers, form(*numbers)) for numbers in (*groups, [last])]
    # Ties resolve in row-major order, and a gradient grows with each stage: both go inside out.
    return tuple(stages if setting.is_plain else reversed(stages))


def _factored(setting: _Setting) -> Stages | None:
    if not setting.is_plain or most_taps(setting.pooling.axes) > LONG_WINDOW:
        return None
    stages = []
    for number, axis in enumerate(setting.pooling.axes):
        if not (axis.sliding and _is_mappable(axis)):
            return None
        for window in [] if axis.is_identity else factors(axis.sliding, setting.is_max):
            unrolls = most_taps([window]) <= UNROLL_LIMIT and not axis.covers
            stages.append(Stage({number: window}, Form.SHIFTS if unrolls else Form.MAPS))
    return tuple(stages) if any(stage.form is Form.SHIFTS for stage in stages) else None


def _loops(setting: _Setting) -> Stages | None:
    # A scatter finds its own windows, and fractional ones have no transpose.
    if isinstance(setting.pooling.operation, Scatter):
        return (Stage({}, Form.LOOPS),)
    return setting.at_once(Form.LOOPS)


# Each gives its stages, or None where its precondition does not hold.
STRATEGIES: dict[str, Callable[[_Setting], Stages | None]] = {
    "window": _window,
    "reduction": _reduction,
    "shifts": _shifts,
    "gather": _gather,
    "separable": _separable,
    "factored": _factored,
    "loops": _loops,
}


def check_strategy(strategy: str | None) -> None:
    if strategy is not None and strategy not in STRATEGIES:
        raise InputError(f"strategy is {strategy!r}, but must be one of {', '.join(STRATEGIES)}")


def _preferences(setting: _Setting, target: Target) -> list[tuple[str, str]]:
    """The strategies to try, the fastest first, each with the reason why it would be."""
    pooling = setting.pooling
    axes = pooling.gathering_axes
    taps = most_taps(axes)
    pools_several_axes = sum(axis.most_taps != 1 for axis in axes) > 1
    few = taps <= _FEW_TAPS or not pools_several_axes
    plain = setting.along_rows and setting.is_plain
    # Only a stage that leaves the last axis alone, or walks it at stride 1, is vectorised.
    strides_row = pools_several_axes and bool(axes[-1].sliding) and not axes[-1].is_dense
    has_long_axis = not all(axis.covers or _is_short([axis]) for axis in axes)
    wanted = [
        ("reduction", True, "one window covers the plane"),
        ("factored", plain and has_long_axis, "a long window is a few short ones in turn"),
        (
            "separable",
            plain and strides_row and (taps > 4 or setting.is_max),
            "the outer axes are reduced as whole rows, ahead of the strided one",
        ),
        ("shifts", plain and not any(a.is_padded for a in axes), "a small window with no padding"),
        ("shifts", plain and few and all(a.is_dense for a in axes), "a small window at stride 1"),
        ("gather", not setting.along_rows, "neighbouring results read neighbouring elements"),
        ("gather", isinstance(pooling.operation, Scatter), "each index lies in its own window"),
        ("gather", pooling.has_indices, "a small window, whose indices need no temporary"),
        ("gather", few and not pooling.is_backward, "a small window needs no padded copy"),
        ("separable", pools_several_axes or pooling.is_backward, "each axis alone has few taps"),
        ("gather", True, "a small window needs no padded copy"),
        (
            "window",
            target.linalg.vectorises_rows and taps < float("inf"),
            "the window is too long to unroll",
        ),
        ("loops", True, "the windows are too long to unroll, or known only at run time"),
    ]
    return [(strategy, reason) for strategy, is_wanted, reason in wanted if is_wanted]


def plan(pooling: Pooling, forced: str | None, target: Target, order: Sequence[int]) -> LinalgPlan:
    """Plan for a source whose dimensions lie in memory in `order`."""
    operation = pooling.operation
    setting = _Setting(
        pooling, along_rows=target.linalg.vectorises_rows and order[-1] >= len(pooling.batch)
    )
    if isinstance(operation, Scatter) and not operation.within_windows:
        choices = [("loops", "the indices may point anywhere, so their reach is measured first")]
    elif pooling.is_fractional:
        choices = [("loops", "the samples decide where the windows start")]
    else:
        choices = [(forced, "forced")] if forced else []
        choices += _preferences(setting, target)
    name, reason, stages = next(
        (name, reason, stages) for name, reason in choices if (stages := STRATEGIES[name](setting))
    )
    if forced not in (None, name):
        reason += f"; {forced} was forced, but does not apply"
    return LinalgPlan(name, reason, stages)
