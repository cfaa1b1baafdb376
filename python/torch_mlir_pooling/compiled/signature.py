"""What an exported program takes, and refusing anything else."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram

from ..errors import InputError


class Signature:
    def __init__(
        self, program: ExportedProgram, inputs: Sequence[torch.fx.Node], device: str
    ) -> None:
        self._examples = [(node.name, node.meta.get("val")) for node in inputs]
        self._ranges = program.range_constraints
        self._devices = ("cpu", device)

    def check(self, values: Sequence[Any]) -> None:
        if len(values) != len(self._examples):
            raise InputError(f"the model takes {len(self._examples)} inputs, not {len(values)}")
        bound: dict[Any, int] = {}
        for (name, example), value in zip(self._examples, values, strict=True):
            if isinstance(example, torch.Tensor):
                self._check_tensor(name, example, value, bound)
            elif isinstance(example, torch.SymInt) and type(value) is int:
                if rule := self._broken_rule(example, value, bound):
                    raise InputError(f"input {name} is {value}, but {rule}")
            elif type(value) is not type(example) or value != example:
                raise InputError(f"input {name} is {value!r}, but was compiled as {example!r}")

    def _check_tensor(
        self, name: str, example: torch.Tensor, value: Any, bound: dict[Any, int]
    ) -> None:
        if not isinstance(value, torch.Tensor):
            raise InputError(f"input {name} is a {type(value).__name__}, but must be a tensor")
        if value.dtype != example.dtype:
            raise InputError(f"input {name} has dtype {value.dtype}, but must have {example.dtype}")
        if value.device.type not in self._devices or value.layout is not torch.strided:
            raise InputError(
                f"input {name} is a {value.layout} tensor on {value.device}, "
                f"but must be a dense one on {self._devices[-1]}"
            )
        expected = ", ".join(str(size) if isinstance(size, int) else "?" for size in example.shape)
        complaint = f"input {name} has shape {list(value.shape)}, but was compiled for [{expected}]"
        if value.dim() != example.dim():
            raise InputError(complaint)
        for position, (size, found) in enumerate(zip(example.shape, value.shape, strict=True)):
            if rule := self._broken_rule(size, found, bound):
                raise InputError(f"{complaint}: dimension {position} {rule}")

    def _broken_rule(
        self, size: int | torch.SymInt, found: int, bound: dict[Any, int]
    ) -> str | None:
        """Match `found` against a size, binding the symbol in it if that is still free."""
        if isinstance(size, int):
            return None if size == found else f"must be {size}"
        declared = size.node.expr
        remaining = declared.xreplace(bound)
        if isinstance(remaining, int) or not remaining.free_symbols:
            return None if remaining == found else f"must be {remaining}"
        unknown = min(remaining.free_symbols, key=str)
        offset, factor = remaining.subs(unknown, 0), remaining.coeff(unknown)
        if not (factor and offset.is_number and remaining == factor * unknown + offset):
            return None  # not `a * symbol + b`, so the graph's own assertions check it
        bound[unknown], rest = divmod(found - int(offset), int(factor))
        if rest:
            return f"must have the form {declared}"
        limits = self._ranges.get(declared)
        if limits is not None and found > limits.upper:
            return f"must be at most {limits.upper}"
        # Export assumes 2 or more while it traces, but its programs also take 0 and 1.
        if limits is not None and limits.lower > 2 and found < limits.lower:
            return f"must be at least {limits.lower}"
        return None
