"""Calling compiled code as its signature says."""

import contextlib
import secrets
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...errors import ExecutionError
from .checks import check_inputs, check_layouts
from .operands import Executable, check_readable, is_tensor, to_array, to_operand, to_tensor
from .signature import Signature
from .trees import assemble
from .writes import ForkSafeLock, check_writable, write_back


class Caller:
    """An executable with checked arguments. NumPy arrays give arrays, and tensors give tensors.

    `state` has an array or a tensor for each buffer of the signature, which calls update in place.
    """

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
        values = self.signature.flatten(inputs, named)
        self.check(values)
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

    def _run(self, values: Sequence[Any], as_tensors: bool) -> list[Any]:
        slots = [*self.signature.inputs, *self.signature.state]
        check_writable(slots, values)
        inputs = list(zip(slots, values, strict=True))
        operands = [to_operand(value) for slot, value in inputs if slot.kind != "constant"]
        try:
            results = iter(self.executable(operands))
        except ExecutionError as error:
            shapes = (str(list(value.shape)) for slot, value in inputs if slot.kind == "tensor")
            raise ExecutionError(f"{error} (input shapes: {', '.join(shapes)})") from None
        device = next((value.device for value in values if is_tensor(value)), "cpu")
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
