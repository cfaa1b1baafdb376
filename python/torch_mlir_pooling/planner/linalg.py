"""Which linalg to emit for a pooling."""

import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..description.axes import Axis, Sliding
from ..description.pooling import Pooling, Scatter, most_taps
from ..errors import InputError

# No generic unrolls more taps than this, so the IR does not grow with the kernel beyond it.
UNROLL_LIMIT = 32

TARGETS = ("cpu", "gpu")


class Form(enum.Enum):
    """How one generic reads its taps."""

    MAPS = "a reduction loop per axis, through the indexing maps of a padded copy"
    SHIFTS = "one input per tap, each through a shifted map of a padded copy"
    GATHER = "one clamped `tensor.extract` per tap"
    LOOPS = "`scf.for` over the real taps, inside an all-parallel generic"


@dataclass(frozen=True)
class Stage:
    axes: tuple[int, ...]
    form: Form


Stages = tuple[Stage, ...]


@dataclass(frozen=True)
class Plan:
    strategy: str
    reason: str
    stages: Stages


OVERRIDE = None


def _is_affine(axis: Axis) -> bool:
    return isinstance(axis, Sliding) and isinstance(axis.stride * axis.dilation, int)


def plan(pooling: Pooling, strategy: str | None = None, target: str = "cpu", innermost: bool = True) -> Plan:
    if OVERRIDE:
        return Plan("x", "x", OVERRIDE(pooling))
    return Plan("loops", "", (Stage(tuple(range(len(pooling.axes))), Form.LOOPS),))
def check_options(strategy, target): pass
