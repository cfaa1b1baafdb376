"""The one order of the passes, from imported IR to linalg on tensors."""

import contextlib
import itertools
from collections.abc import Callable
from functools import partial
from typing import Literal, TypeAlias

from torch_mlir import ir

from ..report import Report
from .barriers import isolate_untiled_ops
from .convolution.decomposition import decompose
from .cropping import crop_convolution_inputs
from .dumps import dump
from .emitting import emit_groups
from .grouping import check_pooling, find_groups
from .infinities import replace_infinities
from .job import Job
from .layout import choose_layouts
from .legalize.table import LEGALIZATIONS, Moment
from .mlir.stock_passes import BACKEND_TO_LINALG, FX_TO_BACKEND, ONNX_TO_BACKEND, run_passes
from .mlir.traversal import find_ops
from .pooling.onnx_operators import onnx_function
from .safety.checking import check_accesses, trust_emitted_loops
from .stretches import lower_stretches

# Entered round each stage, with the stage's name and the IR that it starts from.
StageHook: TypeAlias = Callable[[str, ir.Module | None], contextlib.AbstractContextManager[object]]
# Where a run may stop: before torch-mlir's pipelines, at its backend contract, or at the end.
Form: TypeAlias = Literal["emitted", "torch", "linalg"]

_CONTROL_FLOW = ("torch.prim.If", "scf.while")
_OTHER_OPS = "torch-mlir's lowering of the other ops"


def _legalize(moment: Moment, job: Job) -> None:
    for legalization in LEGALIZATIONS[moment] if job.legalizes else ():
        legalization(job.module)


def _replace_infinities(job: Job) -> None:
    if not job.allow_non_finites:
        replace_infinities(job.module)


def _to_backend_contract(job: Job) -> None:
    is_onnx = any(onnx_function(op.operation) is not None for op in job.module.body.operations)
    passes = ONNX_TO_BACKEND if is_onnx else FX_TO_BACKEND
    if job.backend_legal_ops:
        passes += f"{{backend-legal-ops={','.join(job.backend_legal_ops)}}}"
    run_passes(job.module, passes, _OTHER_OPS)


def _to_linalg(job: Job) -> None:
    passes = f"{BACKEND_TO_LINALG}{{allow-non-finites={job.allow_non_finites}}}"
    if job.legalizes:
        trust_emitted_loops(job.module)
        job.has_control_flow = bool(find_ops(job.root, lambda op: op.name in _CONTROL_FLOW))
    run_passes(job.module, passes, _OTHER_OPS)


def _check_accesses(job: Job) -> None:
    if job.legalizes:
        with job.module.context:
            check_accesses(job.module)


def _crop(job: Job) -> None:
    if job.rewrites_convolutions:
        crop_convolution_inputs(job.module)


# By stage, which is what a user sees: the passes, and among them the forms that the IR reaches.
PASSES: dict[str, tuple[Callable[[Job], None] | Form, ...]] = {
    "lower pooling": (
        partial(_legalize, Moment.IMPORTED),
        check_pooling,
        find_groups,
        choose_layouts,
        emit_groups,
        lower_stretches,
    ),
    "decompose conv3d": (decompose,),
    "lower other ops": (
        partial(_legalize, Moment.EMITTED),
        _replace_infinities,
        "emitted",
        _to_backend_contract,
        partial(_legalize, Moment.DECOMPOSED),
        "torch",
        _to_linalg,
        _check_accesses,
        partial(_legalize, Moment.LINALG),
        _crop,
        isolate_untiled_ops,
        "linalg",
    ),
}


def unwatched(name: str, module: ir.Module | None) -> contextlib.AbstractContextManager[object]:
    return contextlib.nullcontext()


def run_our_passes(job: Job) -> None:
    """All that comes before torch-mlir's pipelines, for a user who runs those."""
    steps = list(itertools.chain(*PASSES.values()))
    for step in filter(callable, steps[: steps.index("emitted")]):
        step(job)


def lower(job: Job, form: Form = "linalg", stage: StageHook = unwatched) -> Report:
    """Run the passes on the job's module, in place, until it has this form."""
    dump(job.module, "import")
    for name, steps in PASSES.items():
        with stage(name, job.module):
            for step in steps[: steps.index(form) if form in steps else None]:
                if callable(step):
                    step(job)
        dump(job.module, name)
    return job.report
