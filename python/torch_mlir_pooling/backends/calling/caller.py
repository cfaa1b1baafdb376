"""Calling compiled code as its signature says."""

import contextlib
import secrets
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import ExecutionError
from .checks import check_inputs, check_layouts
from .operands import (
    Executable,
    Operand,
    check_readable,
    is_array,
    is_tensor,
    to_array,
    to_operand,
    to_tensor,
)
from .signature import Signature
from .trees import assemble
from .writes import ForkSafeLock, check_writable, write_back


class Caller:
    """An executable with checked arguments. NumPy arrays give arrays, and tensors give tensors.

    `state` has an array or a tensor for each buffer of the signature, which calls update in place.
    """

    # The types and shapes of the last inputs that a plain program accepted.
    _usual: list[tuple[Any, ...]] | None = None

    def __init__(
        self,
        signature: Signature,
        executable: Executable,
        state: Sequence[Any] = (),
        device: str = "cpu",
    ) -> None:
        self.signature = signature
        self.executable = executable
        self.state = list(state)
        self._device = device
        self._lock = ForkSafeLock() if state else contextlib.nullcontext()

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        kinds = self._kinds_of(inputs) if self.signature.is_plain and not named else None
        if kinds and kinds == self._usual:
            return self._call_as_usual(inputs)
        values = self.signature.flatten(inputs, named)
        self.check(values)
        self._usual = kinds
        outputs = self.run(values, as_tensors=any(map(is_tensor, values)))
        return assemble(self.signature.output_tree, iter(outputs))

    def check(self, values: Sequence[Any]) -> None:
        for slot, value in zip(self.signature.inputs, values, strict=True):
            if is_tensor(value):
                check_readable(slot.name, value, self._device)
        check_inputs(self.signature, values)
        check_layouts(self.signature, values)

    def run(self, values: Sequence[Any], as_tensors: bool) -> list[Any]:
        """The flat outputs for flat inputs that have passed `check`."""
        with self._lock:
            if self.signature.is_random:
                self.state[-1] = _new_seed(as_tensors)
            return self._run([*values, *self.state], as_tensors)

    def _kinds_of(self, inputs: Sequence[Any]) -> list[tuple[Any, ...]] | None:
        kinds = {type(value) for value in inputs}
        if (
            len(kinds) != 1
            or self._device != "cpu"
            or not (np.ndarray in kinds or is_tensor(inputs[0]))
        ):
            return None
        try:
            return [(type(value), value.dtype, value.shape) for value in inputs]
        except RuntimeError:  # A nested tensor has no shape.
            return None

    def _call_as_usual(self, inputs: Sequence[Any]) -> Any:
        """The general way takes longer than a small pool."""
        slots, are_arrays = self.signature.outputs, type(inputs[0]) is np.ndarray
        for slot, value in () if are_arrays else zip(self.signature.inputs, inputs, strict=True):
            check_readable(slot.name, value, "cpu")
        results = self._execute(inputs, list(map(to_operand, inputs)))
        taken = to_array if are_arrays else to_tensor
        outputs = [taken(result, slot.dtype) for result, slot in zip(results, slots, strict=True)]
        tree = self.signature.output_tree
        return outputs[0] if tree is None else assemble(tree, iter(outputs))

    def _execute(self, values: Sequence[Any], operands: Sequence[Operand]) -> list[Operand]:
        try:
            return self.executable(operands)
        except ExecutionError as error:
            shapes = (str(list(v.shape)) for v in values if is_tensor(v) or is_array(v))
            raise ExecutionError(f"{error} (input shapes: {', '.join(shapes)})") from None

    def _run(self, values: Sequence[Any], as_tensors: bool) -> list[Any]:
        slots = [*self.signature.inputs, *self.signature.state]
        check_writable(slots, values)
        inputs = list(zip(slots, values, strict=True))
        operands = [to_operand(v, self._device) for slot, v in inputs if slot.kind != "constant"]
        results = iter(self._execute(values, operands))
        device = next((value.device for value in values if is_tensor(value)), None)
        outputs = []
        for slot in self.signature.outputs:
            result = slot.value if slot.kind == "constant" else next(results)
            if slot.same_as is not None:
                result = values[slot.same_as]
            elif slot.kind == "tensor" and as_tensors:
                result = to_tensor(result, slot.dtype, device)
            elif slot.kind == "tensor":
                result = to_array(result, slot.dtype)
            elif slot.dtype == "bool":
                result = bool(result)
            outputs.append(result)
        for slot, value in inputs:
            if slot.is_written:
                write_back(slot, value, next(results))
        return outputs


def _new_seed(from_pytorch: bool) -> Any:
    """A call with tensors follows `torch.manual_seed`."""
    if from_pytorch:
        return np.array(sys.modules["torch"].randint(2**63 - 1, (), device="cpu").item())
    return np.array(secrets.randbits(63))
