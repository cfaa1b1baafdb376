"""An ATen pooling call as plain data, apart from the tensors that it runs on."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch

from ...ops.elements import Element
from ...ops.frontends import aten
from ...ops.frontends.aten_neighbours import Given, Neighbour, describe_fused
from ...ops.frontends.call import Argument, Match, TensorSpec
from ...ops.sizes import substitute


class Sizes(dict[Any, Any]):
    """What each symbol of a `Call` stands for, given the call's run-time values."""

    def __init__(self, values: Sequence[Any]) -> None:
        super().__init__()
        self._values = values

    def __missing__(self, handle: tuple[int, int | None]) -> Any:
        slot, entry = handle
        value = self._values[slot]
        return value if entry is None else getattr(value, "shape", value)[entry]


@dataclass(frozen=True)
class Call:
    """The op `name` with its arguments, in which sizes may be symbols.

    What only run time knows is a list of values, whose places are called slots. A symbol's handle
    is `(slot, None)` for an integer, and `(slot, d)` for entry d of a list or of a tensor's shape.
    `tensors` pairs each tensor's position among the arguments with its slot. `indices` says whether
    anything reads a second result. With neighbours, the first argument is what goes into the first
    of those `before` the op.
    """

    name: str
    arguments: tuple[Argument, ...]
    tensors: tuple[tuple[int, int], ...]
    indices: bool
    before: tuple[Neighbour, ...] = ()
    after: tuple[Neighbour, ...] = ()

    @property
    def is_fused(self) -> bool:
        return bool(self.before or self.after)

    @property
    def given(self) -> list[Given]:
        """The tensors that the neighbours read. Their slots are the last."""
        values = (value for other in self.before + self.after for _, value in other.arguments)
        return [value for value in values if isinstance(value, Given)]

    @property
    def input_slot(self) -> int:
        """The slot of the forward op's input, which a gradient takes too but does not read."""
        return dict(self.tensors)[aten.OPS[self.name][0].parameters.index("self")]

    def describe(self, sizes: Sizes | None = None) -> Match:
        """Describe the call, with these values for its symbols or else with the symbols."""
        arguments: Any = self.arguments if sizes is None else substitute(self.arguments, sizes)

        def alone(first: Argument) -> Match:
            return aten.describe(self.name, (first, *arguments[1:]), indices=self.indices)

        if not self.is_fused:
            return alone(arguments[0])
        return describe_fused(alone, arguments[0], self.before, self.after)

    def aten_arguments(self, values: Sequence[Any]) -> list[Any]:
        """The arguments with the run-time values put in, as the ATen op takes them."""
        tensors = {position: values[slot] for position, slot in self.tensors}
        return [
            tensors[position] if position in tensors else substitute(argument, Sizes(values))
            for position, argument in enumerate(self.arguments)
        ]

    def fitted_to(self, values: Sequence[Any]) -> "Call":
        """The call for the tensors that really came, which may not be those that were traced."""
        arguments: list[Any] = list(self.arguments)
        pairs = [(arguments[position].shape, values[slot].shape) for position, slot in self.tensors]
        same_shapes = all(len(traced) == len(real) for traced, real in pairs) and all(
            substitute(traced, Sizes(values)) == real for traced, real in pairs
        )
        for position, slot in self.tensors:
            traced, real = arguments[position], spec_of(values[slot])
            arguments[position] = replace(real, shape=traced.shape) if same_shapes else real
        return replace(self, arguments=tuple(arguments))


def run_neighbours(neighbours: Sequence[Neighbour], value: Any, values: Sequence[Any]) -> Any:
    """Take a value through these ops in PyTorch."""

    def real(argument: Any) -> Any:
        if isinstance(argument, Given):
            return values[argument.slot]
        return dtype_of(argument) if isinstance(argument, Element) else argument

    for neighbour in neighbours:
        named = {name: real(argument) for name, argument in neighbour.arguments}
        op = operator.attrgetter(neighbour.op)(torch.ops)
        value = as_tuple(op(**named, **{neighbour.through: value}))[0]
    return value


def element_of(dtype: torch.dtype) -> Element | str:
    """The element type, or its name if pooling does not take it."""
    name = str(dtype).removeprefix("torch.")
    return next((element for element in Element if element.value == name), name)


def dtype_of(element: Element) -> torch.dtype:
    dtype: torch.dtype = getattr(torch, element.value)
    return dtype


def spec_of(tensor: torch.Tensor) -> TensorSpec:
    return TensorSpec(tuple(tensor.shape), element_of(tensor.dtype))


def aten_op(name: str) -> Any:
    return getattr(torch.ops.aten, name).default


def as_tuple(results: Any) -> tuple[torch.Tensor, ...]:
    return (results,) if isinstance(results, torch.Tensor) else tuple(results)
