"""Reading an ATen op's arguments by name, with PyTorch's list conventions."""

from collections.abc import Sequence

from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ..elements import Element
from ..rules import Rules
from ..sizes import Expr, Shape, Size
from .call import Argument, Opaque, TensorSpec


class Arguments:
    """The arguments of an op with `rank` spatial axes."""

    def __init__(self, names: Sequence[str], values: Sequence[Argument], rank: int) -> None:
        if len(values) != len(names):
            raise InvalidPoolingError(
                f"it has {len(values)} operands, but must have {len(names)}: {', '.join(names)}"
            )
        self.rank = rank
        self.rules = Rules()
        self._values = dict(zip(names, values, strict=True))

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def positions(self, *names: str) -> tuple[int, ...]:
        return tuple(list(self._values).index(name) for name in names)

    def _read(self, name: str) -> Argument:
        value = self._values[name]
        if isinstance(value, Opaque):
            raise UnsupportedPoolingError(f"{name} {value.reason}")
        return value

    def tensor(self, name: str) -> TensorSpec:
        value = self._read(name)
        if not isinstance(value, TensorSpec):
            raise InvalidPoolingError(f"{name} is {value}, but must be a tensor")
        return value

    def split(self, name: str) -> tuple[Shape, Shape]:
        """A tensor's batch dimensions and spatial lengths."""
        shape = self.tensor(name).shape
        self.rules.require(
            len(shape) - self.rank in (1, 2),
            f"the input has shape {list(shape)} of rank {len(shape)}, "
            f"but must have rank {self.rank + 1} or {self.rank + 2}",
        )
        return shape[: -self.rank], shape[-self.rank :]

    def element(self, name: str, accepted: Sequence[Element]) -> Element:
        element = self.tensor(name).element
        if not isinstance(element, Element) or element not in accepted:
            raise UnsupportedPoolingError(
                f"the element type is {element}, but must be one of {', '.join(map(str, accepted))}"
            )
        return element

    def require_tensor(self, name: str, shape: Shape, element: Element) -> None:
        """Check a tensor whose shape and type follow from the other arguments."""
        tensor = self.tensor(name)
        self.rules.same_shape(name, tensor.shape, shape)
        self.rules.require(
            tensor.element is element, f"{name} has type {tensor.element}, but must have {element}"
        )

    def flag(self, name: str) -> bool:
        value = self._read(name)
        if not isinstance(value, int):
            raise UnsupportedPoolingError(f"{name} is not a constant")
        return bool(value)

    def optional_size(self, name: str) -> Size | None:
        value = self._read(name) if name in self else None
        if not (value is None or isinstance(value, int | Expr)):
            raise InvalidPoolingError(f"{name} is {value}, but must be an integer or None")
        return value

    def sizes(self, name: str, lengths: Sequence[int], lowest: int) -> Shape:
        """A list of one of these lengths, as it was given."""
        value = self._read(name)
        if not isinstance(value, Sequence):
            raise InvalidPoolingError(f"{name} is {value}, but must be a list of integers")
        allowed = " or ".join(", ".join(map(str, sorted(set(lengths)))).rsplit(", ", 1))
        self.rules.require(
            len(value) in lengths, f"{name} is {list(value)}, but its length must be {allowed}"
        )
        self.rules.in_range(name, value, lowest)
        return tuple(value)

    def per_axis(self, name: str, lowest: int, also: Sequence[int] = ()) -> Shape:
        """A list in which one entry stands for every axis; `also` names further lengths."""
        values = self.sizes(name, (1, self.rank, *also), lowest)
        return values * self.rank if len(values) == 1 else values
