"""`--verify-diagnostics`. The stock tool cannot do this, as it never sees our diagnostics."""

import bisect
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ...passes.mlir.diagnostics import Diagnostic

_PLACE = r"(?:@([+-]\d+|above|below|unknown))?"
_EXPECTATION = re.compile(
    rf"expected-(error|warning|remark|note)(-re)? *{_PLACE} *{{{{(.*)}}}}\s*$"
)


def discrepancies(
    name: str, lines: Sequence[str], produced: Sequence[Diagnostic], only_expected: bool
) -> Iterator[Diagnostic]:
    """An error for each diagnostic that was expected but did not come, and for each surprise."""
    at, unexpected = defaultdict(list), dict.fromkeys(() if only_expected else produced)
    for found in produced:
        at[found.severity, found.line].append(found)
    matches = {n: m for n, line in enumerate(lines, 1) if (m := _EXPECTATION.search(line))}
    plain = [n for n in range(len(lines) + 2) if n not in matches]
    for number, match in matches.items():
        severity, is_regex, designator, text = match.groups()
        below = bisect.bisect(plain, number)
        named = {"above": plain[below - 1], "below": plain[below], "unknown": None}
        line = named[designator] if designator in named else number + int(designator or 0)
        parts = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
        pattern = "".join(f"(?:{p})" if n % 2 else re.escape(p) for n, p in enumerate(parts))
        met = [found for found in at[severity, line] if re.search(pattern, found.message)]
        for found in met:
            unexpected.pop(found, None)
        if not met:
            complaint = f'expected {severity} "{text}" was not produced'
            yield Diagnostic("error", f"{name}:{number}:1", complaint)
    for found in unexpected:
        yield Diagnostic("error", found.location, f"unexpected {found.severity}: {found.message}")
