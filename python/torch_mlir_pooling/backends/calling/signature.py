"""The description of a compiled program's inputs, outputs, guards and state."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from ...errors import InputError
from .expressions import Expression
from .trees import Tree, leaves_of


@dataclass(frozen=True)
class Slot:
    """One input, output or buffer: a tensor, a run-time scalar or a constant.

    A constant is not passed to or from the compiled code, and `value` holds it. `dtype` is NumPy's
    name for the element type, and None in `shape` is a dynamic size. An input or buffer
    `is_written` if the program changes it. An output that is the `same_as` one of those gives its
    position among the inputs followed by the state.
    """

    name: str
    kind: Literal["tensor", "scalar", "constant"] = "tensor"
    dtype: str = ""
    shape: Sequence[int | None] = ()
    value: Any = None
    is_written: bool = False
    same_as: int | None = None


@dataclass(frozen=True)
class Parameter:
    """One argument of a call, which holds as many inputs as its tree has leaves."""

    name: str
    tree: Tree = None
    keyword_only: bool = False


@dataclass(frozen=True)
class Layout:
    """How an input must lie in memory, counted in elements, since the model can observe that."""

    input: int
    strides: Sequence[Expression]
    offset: int | None = None


@dataclass(frozen=True)
class Signature:
    """How a compiled program is called.

    `state` lists the buffers that the program updates, and `guards` must all hold of the inputs.
    The compiled code takes the inputs that are not constants, and then the state. It returns the
    outputs that are not constants, and then the new value of each written input and of the state.
    The state of a program that `is_random` ends with the seed of its generator.
    """

    parameters: Sequence[Parameter]
    inputs: Sequence[Slot]
    outputs: Sequence[Slot]
    output_tree: Tree = None
    guards: Sequence[Expression] = ()
    state: Sequence[Slot] = ()
    layouts: Sequence[Layout] = ()
    is_random: bool = False

    @property
    def buffers(self) -> Sequence[Slot]:
        """The state that is the model's own."""
        return self.state[:-1] if self.is_random else self.state

    @functools.cached_property
    def is_plain(self) -> bool:
        """Whether it only maps tensors to new ones, and checks only their types and shapes."""
        slots = [*self.inputs, *self.outputs]
        is_flat = all(parameter.tree is None for parameter in self.parameters)
        are_plain = all((s.kind, s.is_written, s.same_as) == ("tensor", False, None) for s in slots)
        return is_flat and are_plain and not (self.state or self.layouts)

    @functools.cached_property
    def _positional_count(self) -> int:
        return sum(not parameter.keyword_only for parameter in self.parameters)

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Signature":
        slots = {
            group: [Slot(**slot) for slot in data[group]]
            for group in ("inputs", "outputs", "state")
        }
        parameters = [Parameter(**parameter) for parameter in data["parameters"]]
        return cls(
            parameters,
            output_tree=data["output_tree"],
            guards=data["guards"],
            layouts=[Layout(**layout) for layout in data.get("layouts", ())],
            is_random=data.get("is_random", False),
            **slots,
        )

    def bind(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A call's arguments, in the order of `parameters`."""
        if not named and len(positional) == len(self.parameters) == self._positional_count:
            return list(positional)
        names, most = [parameter.name for parameter in self.parameters], self._positional_count
        if len(positional) > most or set(named) != set(names[len(positional) :]):
            given = ", ".join([f"{len(positional)} by position", *named])
            raise InputError(
                f"the inputs must be arranged as the examples were: the model takes {names}, "
                f"{most} of them by position, but the inputs given are {given}"
            )
        return [*positional, *(named[name] for name in names[len(positional) :])]

    def flatten(self, positional: Sequence[Any], named: Mapping[str, Any]) -> list[Any]:
        """A call's arguments, in the order of `inputs`."""
        pairs = zip(self.bind(positional, named), self.parameters, strict=True)
        return [leaf for value, p in pairs for leaf in leaves_of(value, p.tree, p.name)]
