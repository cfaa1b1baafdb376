"""Trying a compiled model at several sizes."""

import copy
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ...backends.calling.caller import Caller
from ...backends.calling.operands import is_tensor
from ...backends.calling.signature import Signature
from ...errors import ExecutionError, InputError, MissingExtraError
from .comparison import Comparison, compare
from .oracle import DoubtError, NoAnswerError, Oracle
from .samples import Shapes, other_shapes, shapes_text, with_size

Run = Callable[[Sequence[Any]], Sequence[Any]]


@dataclass(frozen=True)
class Trial:
    shapes: Shapes
    comparisons: Sequence[Comparison]


@dataclass
class Verdict:
    """The trials, which end at a `mismatch`. `obstacle` says why a trial could not be made."""

    oracle: str = ""
    trials: list[Trial] = field(default_factory=list)
    mismatch: str | None = None
    obstacle: str = ""

    def __str__(self) -> str:
        if not self.trials:
            return f"not verified: {self.obstacle}"
        shapes = "; ".join(shapes_text(trial.shapes) for trial in self.trials)
        return f"verified against {self.oracle} at {shapes}"


def verify(model: Caller, make_oracle: Callable[[], Oracle]) -> Verdict:
    """Compare at the oracle's sizes, at other ones, and with each dynamic size at 1."""
    try:
        oracle = make_oracle()
    except (NoAnswerError, MissingExtraError) as error:
        return Verdict(obstacle=str(error))
    names = _result_names(model.signature)
    trials = _Trials(functools.partial(_call_apart, model), names, oracle, model.check)
    if (first := trials.run_one_of(oracle.first_shapes())) is not None:
        trials.run_one_of(other_shapes(first, oracle.groups))
        for group in oracle.groups:
            trials.run_one_of([with_size(first, group, 1)])
    elif trials.failure and oracle.must_run:
        trials.verdict.mismatch = f"{oracle.name} runs the model, but it fails: {trials.failure}"
    return trials.verdict


def verify_once(run: Run, names: Sequence[str], oracle: Oracle) -> Verdict:
    """Compare at the oracle's sizes alone. If the compiled code refuses those, that is raised."""
    trials = _Trials(lambda inputs: run(copy.deepcopy(inputs)), names, oracle)
    if trials.run_one_of(oracle.first_shapes()) is None and trials.failure:
        raise trials.failure
    return trials.verdict


class _Trials:
    """`check` quickly refuses inputs that `run` would."""

    def __init__(
        self,
        run: Run,
        names: Sequence[str],
        oracle: Oracle,
        check: Callable[[Sequence[Any]], None] = lambda inputs: None,
    ) -> None:
        self._run, self._names, self._oracle, self._check = run, names, oracle, check
        self.verdict = Verdict(oracle.name)
        # How the compiled code refused inputs that the oracle took.
        self.failure: ExecutionError | None = None

    def run_one_of(self, candidates: Iterable[Shapes]) -> Shapes | None:
        """Compare at the first of these shapes that both sides take."""
        tried = [trial.shapes for trial in self.verdict.trials]
        for shapes in candidates:
            if self.verdict.mismatch or shapes in tried:
                continue
            doubt = None
            for inputs in self._oracle.inputs(shapes):
                try:
                    self._try(shapes, inputs)
                    return shapes
                except DoubtError as error:
                    doubt = str(error)
                except (NoAnswerError, InputError, ExecutionError) as error:
                    self.verdict.obstacle = self.verdict.obstacle or str(error)
                    self.failure = error if isinstance(error, ExecutionError) else self.failure
            if doubt:
                self.verdict.obstacle, self.failure = doubt, None
                break
        return None

    def _try(self, shapes: Shapes, inputs: Sequence[Any]) -> None:
        self._check(inputs)
        # The oracle goes first, so that compiled code gets only inputs that are valid.
        wanted = self._oracle.run(inputs)
        found = self._run(inputs)
        if len(found) != len(wanted):
            raise InputError(f"the model has {len(wanted)} results, but the code has {len(found)}")
        comparisons = compare(self._oracle, inputs, self._names, found, wanted)
        if wrong := next((result for result in comparisons if not result.matches), None):
            self.verdict.mismatch = _mismatch_text(wrong, self._oracle.name, shapes)
        self.verdict.trials.append(Trial(shapes, comparisons))


def _result_names(signature: Signature) -> list[str]:
    return [
        *(f"output {slot.name.removeprefix('output ')}" for slot in signature.outputs),
        *(f"input {slot.name}" for slot in signature.inputs if slot.is_written),
        *(f"buffer {slot.name}" for slot in signature.buffers),
    ]


def _call_apart(original: Caller, inputs: Sequence[Any]) -> list[Any]:
    """The results in the oracle's order. The inputs and the state stay as they are."""
    model, signature = copy.copy(original), original.signature
    model.state = [
        value.detach().clone() if is_tensor(value) else value.copy() for value in model.state
    ]
    written = {n: copy.deepcopy(inputs[n]) for n, s in enumerate(signature.inputs) if s.is_written}
    values = [written.get(n, value) for n, value in enumerate(inputs)]
    outputs = model.run(values, as_tensors=any(map(is_tensor, values)))
    return [*outputs, *written.values(), *model.state[: len(signature.buffers)]]


def _mismatch_text(wrong: Comparison, oracle: str, shapes: Shapes) -> str:
    how = (
        "in its shape, or in where it is NaN or infinite"
        if wrong.error is None
        else f"by up to {wrong.error:.3g}, which rounding does not explain"
    )
    return f"{wrong.name} differs from {oracle}'s {how} (input shapes: {shapes_text(shapes)})"
