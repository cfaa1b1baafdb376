"""A PyTorch model, compiled."""

import copy
import os
from dataclasses import replace
from typing import Any, NoReturn

from ...backends.calling.writes import ForkSafeLock
from ...errors import public_entry
from ...report import Report
from .building import refuse_pickling
from .recompiling import Variants, tracing_lock

# As many as a model that is switched between training and evaluation needs.
_REMEMBERED_SETTINGS = 3


class CompiledModel:
    """A callable with the model's own inputs and outputs, for inference. It carries `report`."""

    def __init__(self, variants: Variants) -> None:
        self._variants = variants
        self._earlier: list[Variants] = []
        self._state_lock = ForkSafeLock()

    @property
    def report(self) -> Report:
        return self._variants.first.report

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        variants = self._variants if self._variants.watch.holds() else self._follow_model()
        variant, values = variants.serving(inputs, named)
        if variant.signature.state:
            with self._state_lock:
                outputs = variant.run(variants.weights, values)
        else:
            outputs = variant.run(variants.weights, values)
        return outputs[0] if variant.output_tree is None else variant.output_tree.unflatten(outputs)

    @public_entry
    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as it is now, for IREE's tools and `torch_mlir_pooling.load` to run."""
        variants = self._follow_model()
        if variants.options.backend == "iree" and variants.weights.are_stale():
            variants = variants.traced_again(replace(variants.weights, frozen={}))
        with self._state_lock:
            variants.first.save(variants.weights, path)

    def __deepcopy__(self, memo: dict[int, Any]) -> "CompiledModel":
        variants = self._follow_model()
        with self._state_lock:
            return CompiledModel(copy.deepcopy(variants, memo))

    def __copy__(self) -> "CompiledModel":
        return self

    def __reduce__(self) -> NoReturn:
        refuse_pickling()

    def _follow_model(self) -> Variants:
        """The variants for the model as it is now, which its owner may have changed."""
        with tracing_lock:
            present = self._variants
            for known in (present, *self._earlier):
                if variants := known.adapted(present):
                    break
            else:
                known, variants = None, present.traced_again(present.weights)
            others = [other for other in (present, *self._earlier) if other is not known]
            self._variants, self._earlier = variants, others[:_REMEMBERED_SETTINGS]
            return variants
