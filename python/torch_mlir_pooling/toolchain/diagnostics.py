"""Messages about an op, in MLIR's style."""

import re
from dataclasses import dataclass

from torch_mlir import ir


@dataclass(frozen=True)
class Diagnostic:
    severity: str
    location: str
    message: str

    @property
    def line(self) -> int | None:
        place = re.fullmatch(r"(?!<unknown>).*:(\d+):\d+", self.location)
        return int(place[1]) if place else None

    def __str__(self) -> str:
        return f"{self.location}: {self.severity}: {self.message}"


def location_text(location: ir.Location) -> str:
    """`file:line:column` where a location has one, else its name."""
    if isinstance(location, ir.FileLineColLoc):
        return f"{location.filename}:{location.start_line}:{location.start_col}"
    if isinstance(location, ir.CallSiteLoc):
        return location_text(location.callee)
    if isinstance(location, ir.FusedLoc) and location.locations:
        return location_text(location.locations[0])
    if isinstance(location, ir.NameLoc):
        unplaced = isinstance(location.child_loc, ir.UnknownLoc)
        return str(location.name_str) if unplaced else location_text(location.child_loc)
    return "<unknown>"
