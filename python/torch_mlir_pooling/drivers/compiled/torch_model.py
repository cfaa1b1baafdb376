"""A PyTorch model, compiled."""

import copy
import functools
import operator
import os
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import torch
import torch.utils._pytree as pytree

from ...backends.calling.checks import check_inputs
from ...backends.calling.operands import check_readable
from ...backends.calling.writes import ForkSafeLock
from ...errors import ExecutionError, InputError, PoolingError
from .options import Options
from .recompiling import Variants
from .saving import refuse_pickling, save
from .torch_signature import argument_specs
from .variants import Run, WholeGraphVariant

_REMEMBERED_CALLS = 1024
_tensor_key = operator.attrgetter(
    "__class__", "shape", "dtype", "is_cpu", "layout", "requires_grad"
)


class CompiledModel:
    """A callable with the model's own inputs and outputs, for inference. It carries `report`."""

    def __init__(self, variants: Variants, options: Options) -> None:
        self.report = variants.first.report
        self._variants, self._options = variants, options
        self._signature = signature = variants.signature
        self._argument_trees = argument_specs(variants.program)
        self._output_tree = variants.program.call_spec.out_spec
        self._returns_leaf = self._output_tree.is_leaf()
        self._lock = ForkSafeLock()
        # Checking a call takes longer than a small kernel, so calls that passed are remembered.
        self._runs: dict[Hashable, Run] = {}

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        try:
            outputs = self._check_and_run(self._flatten(inputs, named))
        except PoolingError:
            raise
        except (RuntimeError, IndexError) as error:
            raise ExecutionError(f"the model failed in PyTorch: {error}") from error
        return outputs[0] if self._returns_leaf else self._output_tree.unflatten(outputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.vmfb` file that IREE's tools and `torch_mlir_pooling.load` can run."""
        first, weights = self._variants.first, self._variants.weights
        caller = first.caller(weights) if isinstance(first, WholeGraphVariant) else None
        with self._lock:
            save(caller, self._options, path)

    def __deepcopy__(self, memo: dict[int, Any]) -> "CompiledModel":
        with self._lock:
            return CompiledModel(copy.deepcopy(self._variants, memo), self._options)

    def __copy__(self) -> "CompiledModel":
        return self

    def __reduce__(self) -> NoReturn:
        refuse_pickling()

    def _flatten(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        values = []
        arguments = self._signature.bind(inputs, named)
        for argument, tree, parameter in zip(
            arguments, self._argument_trees, self._signature.parameters, strict=True
        ):
            try:
                values += [argument] if parameter.tree is None else tree.flatten_up_to(argument)
            except (ValueError, TypeError):
                raise InputError(
                    f"input {parameter.name} must be arranged as the examples were: "
                    f"{pytree.treespec_pprint(tree)}"
                ) from None
        return values

    def _check_and_run(self, values: Sequence[Any]) -> Sequence[Any]:
        keys: list[Hashable] = []
        for slot, value in zip(self._signature.inputs, values, strict=True):
            if torch.is_tensor(value):
                check_readable(slot.name, value, self._options.device)
            elif slot.kind == "tensor":
                kind = type(value).__name__
                raise InputError(f"input {slot.name} is a {kind}, but must be a tensor")
            keys.append(_tensor_key(value) if torch.is_tensor(value) else repr(value))
        trace_key = self._variants.sensitivity.trace_key(values)
        run = self._runs.get((trace_key, *keys))
        if run is None:
            if len(self._runs) >= _REMEMBERED_CALLS:
                self._runs.clear()
            run = self._runs[(trace_key, *keys)] = self._prepare(trace_key, values)
        return run(*values)

    def _prepare(self, trace_key: Hashable, values: Sequence[Any]) -> Run:
        """The function for calls like this one, once it has passed the signature's checks."""
        check_inputs(self._signature, values)
        run = self._variants.serving(trace_key, values).bound(self._variants.weights)
        if any(torch.is_tensor(value) and value.requires_grad for value in values):
            run = functools.partial(_run_detached, run)
        return functools.partial(_run_locked, self._lock, run) if self._signature.state else run


def _run_detached(run: Run, *values: Any) -> Sequence[Any]:
    return run(*[value.detach() if torch.is_tensor(value) else value for value in values])


def _run_locked(lock: ForkSafeLock, run: Run, *values: Any) -> Sequence[Any]:
    with lock:
        return run(*values)
