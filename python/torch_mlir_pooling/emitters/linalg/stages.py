"""The emitter of each form of stage."""

from ...planner.linalg.stages import Form
from .gathered import emit_gather, emit_loops
from .reduction import Reduction
from .structured import emit_slices, emit_window
from .tensors import Tensor

_EMITTERS = {
    Form.WINDOW: emit_window,
    Form.SLICES: emit_slices,
    Form.GATHER: emit_gather,
    Form.LOOPS: emit_loops,
}


def emit_stage(reduction: Reduction) -> list[Tensor]:
    return _EMITTERS[reduction.stage.form](reduction)
