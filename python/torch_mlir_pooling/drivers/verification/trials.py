"""Trying a compiled model at several sizes."""

import copy
import functools
import math
import operator
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...backends.calling.caller import Caller
from ...backends.calling.operands import is_tensor
from ...backends.calling.signature import Signature
from ...errors import ExecutionError, InputError, MissingExtraError
from .comparison import Comparison, compare
from .isolation import Parent, run_apart
from .oracle import NoAnswerError, Oracle
from .samples import Shapes, other_shapes, shapes_text, with_size

Run = Callable[[Sequence[Any]], Sequence[Any]]
# Both sides and the comparison keep several copies of a tensor, some of them in wider types.
_BYTES_PER_ELEMENT = 64


@dataclass(frozen=True)
class Trial:
    shapes: Shapes
    comparisons: Sequence[Comparison]


@dataclass
class Verdict:
    """The trials, which end at a `mismatch`. `obstacle` says why a trial could not be made.

    `doubt` says why a difference could not be judged, and `remark` why the examples were not used.
    """

    oracle: str = ""
    trials: list[Trial] = field(default_factory=list)
    mismatch: str | None = None
    obstacle: str = ""
    doubt: str = ""
    remark: str = ""

    @property
    def is_open(self) -> bool:
        """Whether the model is shown to be neither right nor wrong."""
        return not self.mismatch and (bool(self.doubt) or not self.trials)

    def __str__(self) -> str:
        if self.is_open:
            return f"not verified: {self.doubt or self.obstacle}"
        shapes = "; ".join(dict.fromkeys(shapes_text(trial.shapes) for trial in self.trials))
        remark = f", but not on the examples ({self.remark})" if self.remark else ""
        return f"verified against {self.oracle} at {shapes}{remark}"


def verify(model: Caller, make_oracle: Callable[[], Oracle]) -> Verdict:
    """Compare on the examples, at other sizes, and with each dynamic size at 1.

    It is done in a child process, so a crash is a `CompilationError`.
    """
    device = getattr(getattr(model.executable, "platform", None), "device", "cpu")

    def in_child(parent: Parent) -> Verdict:
        local = copy.copy(model)
        local.executable = model.executable if device == "cpu" else parent.execute
        return _verify(local, make_oracle, parent)

    torch = sys.modules.get("torch")
    # The model and its examples may be on the GPU, which a forked child cannot reach.
    if device == "cuda" and torch and torch.cuda.is_initialized():
        return _verify(model, make_oracle, Parent())
    return run_apart(in_child, model.executable)


def verify_once(run: Run, names: Sequence[str], oracle: Oracle) -> Verdict:
    """Compare at the oracle's sizes alone. If the compiled code refuses those, that is raised."""
    trials = _Trials(lambda inputs: run(copy.deepcopy(inputs)), names, oracle, Parent())
    if (trials.run_first() is None or trials.refuses_valid_inputs) and trials.failure:
        raise trials.failure
    return trials.verdict


def _verify(model: Caller, make_oracle: Callable[[], Oracle], parent: Parent) -> Verdict:
    parent.announce("the reference")
    try:
        oracle = make_oracle()
    except (NoAnswerError, MissingExtraError) as error:
        return Verdict(obstacle=str(error))
    names = _result_names(model.signature)
    trials = _Trials(functools.partial(_call_apart, model), names, oracle, parent, model.check)
    if (first := trials.run_first()) is not None:
        trials.run_one_of(other_shapes(first, oracle.groups))
        for group in oracle.groups:
            trials.run_one_of([with_size(first, group, 1)])
    return trials.verdict


class _Trials:
    """`check` quickly refuses inputs that `run` would."""

    def __init__(
        self,
        run: Run,
        names: Sequence[str],
        oracle: Oracle,
        parent: Parent,
        check: Callable[[Sequence[Any]], None] = lambda inputs: None,
    ) -> None:
        self._run, self._names, self._oracle, self._check = run, names, oracle, check
        self._parent = parent
        self.verdict = Verdict(oracle.name)
        # How the compiled code refused inputs that the oracle took.
        self.failure: ExecutionError | None = None
        self.refuses_valid_inputs = False

    def run_first(self) -> Shapes | None:
        """Compare on the user's examples, and on drawn values too unless those are telling."""
        oracle, examples = self._oracle, self._oracle.examples
        if examples is not None:
            shapes = next(oracle.first_shapes())
            if obstacle := self._try(shapes, examples, are_valid=True):
                self.verdict.remark = obstacle.partition("\n")[0]
            elif all(map(operator.is_, examples, next(oracle.inputs(shapes)))):
                return shapes
        for shapes in oracle.first_shapes():
            if self._run_at(shapes, oracle.takes_any):
                return shapes
        return self.verdict.trials[0].shapes if self.verdict.trials else None

    def run_one_of(self, candidates: Iterable[Shapes]) -> None:
        """Compare at the first of these shapes that is new, and that both sides take."""
        tried = [trial.shapes for trial in self.verdict.trials]
        any(self._run_at(shapes) for shapes in candidates if shapes not in tried)

    def _run_at(self, shapes: Shapes, are_valid: bool = False) -> bool:
        """Other values are drawn only while nothing is wrong. Returns whether that is all."""
        if self.verdict.mismatch:
            return True
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
        if _BYTES_PER_ELEMENT * sum(map(math.prod, shapes.values())) > memory:
            reason = f"inputs of {shapes_text(shapes)} are too large for this machine's memory"
            self.verdict.obstacle = self.verdict.obstacle or reason
            return False
        is_done = any(not self._try(shapes, v, are_valid) for v in self._oracle.inputs(shapes))
        return is_done or bool(self.verdict.doubt)

    def _try(self, shapes: Shapes, inputs: Sequence[Any], are_valid: bool) -> str | None:
        """Returns why these inputs decide nothing, if they do not."""
        try:
            obstacle = self._judge(shapes, inputs)
        except (NoAnswerError, InputError) as error:
            obstacle = str(error)
        except MemoryError:
            obstacle = f"this machine has too little memory for inputs of {shapes_text(shapes)}"
        except ExecutionError as error:
            self.failure, obstacle = error, str(error)
            if are_valid:
                self.verdict.mismatch = f"{self._oracle.name} runs the model, but it fails: {error}"
                self.refuses_valid_inputs = True
                return None
        self.verdict.obstacle = self.verdict.obstacle or obstacle or ""
        return obstacle

    def _judge(self, shapes: Shapes, inputs: Sequence[Any]) -> str | None:
        self._check(inputs)
        # The oracle goes first, so that compiled code gets only inputs that are valid.
        self._parent.announce(self._oracle.name)
        wanted = self._oracle.run(inputs)
        self._parent.announce("the compiled code")
        found = self._run(inputs)
        self._parent.announce(self._oracle.name)
        if len(found) != len(wanted):
            raise InputError(f"the model has {len(wanted)} results, but the code has {len(found)}")
        comparisons = compare(self._oracle, inputs, self._names, found, wanted)
        doubts = [result.doubt for result in comparisons if result.doubt]
        if wrong := next((c for c in comparisons if not (c.matches or c.doubt)), None):
            self.verdict.mismatch = _mismatch_text(wrong, self._oracle.name, shapes)
        elif doubts:
            # Finite values differ, and no success on other inputs makes up for that.
            if total := next((doubt for doubt in doubts if doubt.is_total), None):
                self.verdict.doubt = total.reason
            return doubts[0].reason
        self.verdict.trials.append(Trial(shapes, comparisons))
        return None


def _result_names(signature: Signature) -> list[str]:
    return [
        *(f"output {slot.name.removeprefix('output ')}" for slot in signature.outputs),
        *(f"input {slot.name}" for slot in signature.inputs if slot.is_written),
        *(f"buffer {slot.name}" for slot in signature.buffers),
    ]


def _call_apart(original: Caller, inputs: Sequence[Any]) -> list[Any]:
    """The results in the oracle's order. The inputs and the state stay as they are."""
    model, signature = copy.copy(original), original.signature
    model.state = [v.detach().clone() if is_tensor(v) else v.copy() for v in model.state]
    written = {n: copy.deepcopy(inputs[n]) for n, s in enumerate(signature.inputs) if s.is_written}
    values = [written.get(n, value) for n, value in enumerate(inputs)]
    outputs = model.run(values, as_tensors=any(map(is_tensor, values)))
    return [*outputs, *written.values(), *model.state[: len(signature.buffers)]]


def _mismatch_text(wrong: Comparison, oracle: str, shapes: Shapes) -> str:
    how = (
        "in its shape, or in where it is NaN or infinite"
        if wrong.error is None
        else f"by {wrong.error:.3g} in an element where rounding explains {wrong.allowed:.3g}"
    )
    return f"{wrong.name} differs from {oracle}'s {how} (input shapes: {shapes_text(shapes)})"
