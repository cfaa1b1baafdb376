"""`--verify-diagnostics`: matching diagnostics against the `expected-*` comments of the source."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from ..toolchain.diagnostics import Diagnostic

_EXPECTATION = re.compile(
    r"expected-(error|warning|remark|note)(-re)? *"
    r"(?:@([+-]\d+|above|below|unknown))? *\{\{(.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    text: str
    pattern: str
    written_on: int
    line: int | None

    def accepts(self, diagnostic: Diagnostic) -> bool:
        return (
            diagnostic.severity == self.severity
            and diagnostic.line == self.line
            and re.search(self.pattern, diagnostic.message) is not None
        )


def _expectations(text: str) -> list[_Expectation]:
    lines = text.split("\n")
    matches = [_EXPECTATION.search(line) for line in lines]
    plain = [number for number, match in enumerate(matches, 1) if match is None]
    found = []
    for number, match in enumerate(matches, 1):
        if match is None:
            continue
        severity, is_regex, designator, expected = match.groups()
        line: int | None = None
        if designator == "above":
            line = max((other for other in plain if other < number), default=0)
        elif designator == "below":
            line = min((other for other in plain if other > number), default=0)
        elif designator != "unknown":
            line = number + int(designator or 0)
        parts = re.split(r"\{\{(.*?)\}\}", expected) if is_regex else [expected]
        pattern = "".join(
            f"(?:{part})" if n % 2 else re.escape(part) for n, part in enumerate(parts)
        )
        found.append(_Expectation(severity, expected, pattern, number, line))
    return found


def discrepancies(
    name: str, text: str, produced: Sequence[Diagnostic], only_expected: bool
) -> list[Diagnostic]:
    """An error for each diagnostic that was not expected, and each that was but did not come."""
    expectations = _expectations(text)
    errors = [
        Diagnostic("error", found.location, f"unexpected {found.severity}: {found.message}")
        for found in produced
        if not only_expected and not any(wanted.accepts(found) for wanted in expectations)
    ]
    return errors + [
        Diagnostic(
            "error",
            f"{name}:{wanted.written_on}:1",
            f'expected {wanted.severity} "{wanted.text}" was not produced',
        )
        for wanted in expectations
        if not any(map(wanted.accepts, produced))
    ]
