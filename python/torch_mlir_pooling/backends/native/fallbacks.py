"""The calls that go to PyTorch, and how a user finds out about them."""

import contextlib
from collections.abc import Iterator

from ...importers.pytorch.locations import calling_line
from ...report import Entry


class Declined(Exception):
    """The kernels do not take this call, so PyTorch is to run it or to raise its own error."""


_watchers: dict[int, list[Entry]] = {}


@contextlib.contextmanager
def watch_fallbacks() -> Iterator[list[Entry]]:
    """Collect an entry for each pooling call, on any thread, that goes to PyTorch in this block."""
    entries: list[Entry] = []
    _watchers[id(entries)] = entries
    try:
        yield entries
    finally:
        del _watchers[id(entries)]


def note_fallback(op: str, reason: Exception, location: str | None = None) -> None:
    """Tell the watchers. The location is the user's line that is running, unless one is given."""
    for entries in list(_watchers.values()):
        entries.append(Entry(op, location or calling_line(), None, str(reason)))
