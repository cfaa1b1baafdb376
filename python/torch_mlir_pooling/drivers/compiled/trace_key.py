"""What a call must have in common with the examples, though export records no guard for it."""

import contextlib
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from ...backends.calling.expressions import Expression
from ...backends.calling.signature import Layout
from ...importers.pytorch.symbolic_sizes import memory_order
from ..verification.comparison import compare
from ..verification.eager import Eager
from ..verification.oracle import NoAnswerError
from ..verification.samples import Shapes, with_size


@dataclass(frozen=True)
class Sensitivity:
    """The facts about a call, besides autocast, that could change a program's results."""

    strides: bool
    offsets: bool
    unit_sizes: bool

    def trace_key(self, inputs: Sequence[Any]) -> Hashable:
        """A value that is equal for two calls if one trace of the model serves both."""
        autocast = _autocast_dtype("cpu"), _autocast_dtype("cuda")
        if not (self.strides or self.offsets or self.unit_sizes):
            return autocast
        tensors = [value for value in inputs if isinstance(value, torch.Tensor)]
        return (
            autocast,
            self.strides and tuple(map(_order_or_strides, tensors)),
            self.offsets and tuple(tensor.storage_offset() for tensor in tensors),
            self.unit_sizes and tuple(min(size, 2) for tensor in tensors for size in tensor.shape),
        )

    def layouts(self, examples: Sequence[Any]) -> list[Layout]:
        """What the key says of memory, in the form that a saved file checks."""
        tensors = {n: x for n, x in enumerate(examples) if self.strides and torch.is_tensor(x)}
        offsets = {n: int(x.storage_offset()) for n, x in tensors.items() if self.offsets}
        return [Layout(n, _strides_of(n, x), offsets.get(n)) for n, x in tensors.items()]


def with_unit_sizes_tried(
    traced: Sequence[Expression], model: Eager, program: Eager
) -> list[Expression]:
    """The guards, refusing a size of 0 or 1 where the model takes another path than its program.

    The program was traced as if there were no such size, though most models treat it as any other.
    """
    (shapes,) = model.first_shapes()
    assumed = [[">", ["size", *place], 1] for group in model.groups for place in group]
    guards = [guard for guard in traced if guard not in assumed]
    all_ones = shapes
    for group in model.groups:
        place = ["size", *group[0]]
        wrong = [n for n in (0, 1) if not _agree(model, program, with_size(shapes, group, n))]
        guards += [["!=", place, size] for size in wrong]
        all_ones = all_ones if 1 in wrong else with_size(all_ones, group, 1)
    ones = [group[0] for group in model.groups if all_ones[group[0][0]][group[0][1]] == 1]
    if len(ones) > 1 and not _agree(model, program, all_ones):
        guards.append(["or", *(["!=", ["size", *place], 1] for place in ones)])
    return guards


def _agree(model: Eager, program: Eager, shapes: Shapes) -> bool:
    for inputs in model.inputs(shapes):
        with contextlib.suppress(NoAnswerError):
            wanted, found = model.run(inputs), program.run(inputs)
            if len(found) != len(wanted):
                return False
            results = compare(model, inputs, [""] * len(found), found, wanted)
            if not any(result.doubt for result in results):
                return all(result.matches for result in results)
    return False


def _autocast_dtype(device: str) -> torch.dtype | None:
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else None


def _order_or_strides(tensor: torch.Tensor) -> Hashable:
    """The order of a dense tensor's dimensions in memory, or else its sizes and strides."""
    order = memory_order(tensor)
    return (tensor.shape, tensor.stride()) if order is None else tuple(order)


def _strides_of(position: int, example: torch.Tensor) -> list[Expression]:
    """The strides of an input that lies as this example does, whatever its sizes."""
    strides: list[Expression] = list(example.stride())
    step: Expression = 1
    for dimension in reversed(memory_order(example) or ()):
        strides[dimension], step = step, ["*", step, ["size", position, dimension]]
    return strides
