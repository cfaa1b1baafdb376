"""What became of each pooling op, each convolution, and each other op that got a kernel."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from .ops.convolution import Convolution
from .ops.elements import Element
from .ops.pooling import Pooling
from .ops.regions import RegionPooling
from .ops.sizes import Shape
from .ops.summary import convolution_text, divisor_text, shape_text, window_text


@dataclass(frozen=True)
class Entry:
    """One op. `strategy` is None if it was left as it is; `reason` says why either way."""

    op: str
    location: str
    strategy: str | None
    reason: str
    input: str = ""
    output: str = ""
    window: str = ""
    divisor: str = ""
    fused: tuple[str, ...] = ()


class Described(Protocol):
    """The description of an op that is no pool."""

    @property
    def source_shape(self) -> Shape: ...
    @property
    def result_shape(self) -> Shape: ...
    @property
    def source_element(self) -> Element: ...
    @property
    def result_element(self) -> Element: ...


def entry_for(
    op: str,
    location: str,
    described: Pooling | RegionPooling | Described,
    strategy: str,
    reason: str,
    fused: Sequence[str] = (),
    forced: str | None = None,
) -> Entry:
    if forced not in (None, strategy):
        reason = f"{reason}; {forced} was forced, but does not apply"
    if isinstance(described, Pooling):
        elements = described.element, described.result_elements[0]
        window, divisor = window_text(described), divisor_text(described)
    elif isinstance(described, RegionPooling):
        elements = described.element, described.element
        window, divisor = described.summary, ""
    else:
        elements = described.source_element, described.result_element
        window = convolution_text(described) if isinstance(described, Convolution) else ""
        divisor = ""
    shapes = map(shape_text, (described.source_shape, described.result_shape))
    source, result = (f"{shape} {kind}" for shape, kind in zip(shapes, elements, strict=True))
    return Entry(op, location, strategy, reason, source, result, window, divisor, tuple(fused))


class Report:
    """The pooling ops of a program. Its length and items are those that were lowered."""

    def __init__(
        self,
        entries: Iterable[Entry] = (),
        convolutions: Iterable[Entry] = (),
        others: Iterable[Entry] = (),
    ) -> None:
        self.entries = tuple(entries)
        self.convolutions = tuple(convolutions)
        # Matrix products, and whatever else got a kernel.
        self.others = tuple(others)
        # What the compiled model was compared with, or why it was not.
        self.verification = ""

    @property
    def lowered(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.strategy is not None)

    @property
    def skipped(self) -> tuple[Entry, ...]:
        return tuple(entry for entry in self.entries if entry.strategy is None)

    def __len__(self) -> int:
        return len(self.lowered)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self.lowered)

    def __getitem__(self, position: int) -> Entry:
        return self.lowered[position]

    def __repr__(self) -> str:
        pools = list(map(_line, self.entries)) or ["no pooling ops"]
        others = map(_line, self.convolutions + self.others)
        return "\n".join([*pools, *others, self.verification]).rstrip()


def _line(entry: Entry) -> str:
    line = f"{entry.op} at {entry.location}: {entry.strategy or 'not lowered'} ({entry.reason})"
    return f"{line}, fused with {', '.join(entry.fused)}" if entry.fused else line
