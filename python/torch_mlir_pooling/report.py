"""What became of each pooling op and each convolution."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from .ops.pooling import Pooling
from .ops.summary import divisor_text, shape_text, window_text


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


def entry_for(
    op: str, location: str, pooling: Pooling, strategy: str, reason: str, fused: Sequence[str] = ()
) -> Entry:
    return Entry(
        op,
        location,
        strategy,
        reason,
        input=f"{shape_text(pooling.source_shape)} {pooling.element}",
        output=f"{shape_text(pooling.result_shape)} {pooling.result_elements[0]}",
        window=window_text(pooling),
        divisor=divisor_text(pooling),
        fused=tuple(fused),
    )


class Report:
    """The pooling ops of a program. Its length and items are those that were lowered."""

    def __init__(self, entries: Iterable[Entry] = (), convolutions: Iterable[Entry] = ()) -> None:
        self.entries = tuple(entries)
        self.convolutions = tuple(convolutions)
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
        return "\n".join([*pools, *map(_line, self.convolutions), self.verification]).rstrip()


def _line(entry: Entry) -> str:
    line = f"{entry.op} at {entry.location}: {entry.strategy or 'not lowered'} ({entry.reason})"
    return f"{line}, fused with {', '.join(entry.fused)}" if entry.fused else line
