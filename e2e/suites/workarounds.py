"""Take out each workaround in turn, run its reproducers, and list those that are no longer needed.

A workaround is a row of one of the package's tables, and its docstring names the upstream fault.
Its reproducers are the unit tests in which it changes something, or which name it if it is a flag.
If they pass without it, either the fault is gone or they are too weak to show it.
"""

import collections
import contextlib
import functools
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from torch_mlir_pooling.backends.iree import compiler
from torch_mlir_pooling.importers.onnx import rewrites
from torch_mlir_pooling.importers.pytorch import decompositions
from torch_mlir_pooling.passes import barriers
from torch_mlir_pooling.passes.legalize import table as legalizations

from ..support.isolation import Crash, run_isolated
from ..support.runner import CRASHED, Verdict, exit_status, parser_for, run_logged

NEEDED, UNNEEDED, UNTESTED = "needed", "NO LONGER NEEDED", "NO REPRODUCER"
_TESTS = Path(__file__).parents[2] / "test" / "unit"
_FILES = """legalize_aten selection deformation safety scattered_indices vulkan onnx_rewrites
    onnx_dynamic onnx_quantized control_flow"""
# These share a table with the workarounds, but they make pools, gain speed or tidy up.
_NO_WORKAROUNDS = ("recognize_global_pools", "_attention", "reveal_operands")


@dataclass(frozen=True)
class Table:
    """An attribute that nests rules in dicts and tuples. A rule that returns `leaves` does nothing.

    Rules that work in place have a `state`, by which their work shows.
    """

    level: str
    owner: object
    attribute: str
    leaves: object = None
    state: Callable | None = None

    def replacing(self, swap: Callable) -> contextlib.AbstractContextManager:
        old = getattr(self.owner, self.attribute)
        if isinstance(old, dict):
            return mock.patch.dict(old, _mapped(swap, old))
        return mock.patch.object(self.owner, self.attribute, _mapped(swap, old))

    def name_of(self, rule: Callable) -> str:
        function = getattr(rule, "func", rule)
        return f"{self.level} {function.__module__.rpartition('.')[2]}.{function.__name__}"


def _mapped(swap: Callable, rows):
    if isinstance(rows, dict):
        return {key: _mapped(swap, row) for key, row in rows.items()}
    if isinstance(rows, tuple):
        return tuple(_mapped(swap, row) for row in rows)
    return swap(rows) if callable(rows) else rows


def _text(module) -> str:
    return module.operation.get_asm(large_elements_limit=1, large_resource_limit=1)


def _neighbours(op) -> list:
    return [*op.operands, *(use.owner for result in op.results for use in result.uses)]


TABLES = [
    Table("decomposition", decompositions, "_RULES", leaves=NotImplemented),
    *(Table("ONNX rewrite", table, "RULES") for table in rewrites._TABLES),
    Table("legalization", legalizations, "LEGALIZATIONS", state=_text),
    Table("barrier", barriers, "BARRIERS", state=_neighbours),
]


def faults() -> dict[str, str]:
    """Each workaround's upstream fault, by its name."""
    found = dict(compiler.AVOIDING_FAULTS)

    def note(table: Table, rule: Callable) -> None:
        function = getattr(rule, "func", rule)
        text = function.__doc__ or inspect.getmodule(function).__doc__
        if function.__name__ not in _NO_WORKAROUNDS:
            found[table.name_of(rule)] = " ".join(text.split())

    for table in TABLES:
        _mapped(functools.partial(note, table), getattr(table.owner, table.attribute))
    return found


@contextlib.contextmanager
def _rules_swapped(swap: Callable[[Table, Callable], Callable]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for table in TABLES:
            stack.enter_context(table.replacing(functools.partial(swap, table)))
        yield


@contextlib.contextmanager
def without(name: str) -> Iterator[None]:
    def swap(table: Table, rule: Callable) -> Callable:
        return (lambda *_, **__: table.leaves) if table.name_of(rule) == name else rule

    flags = tuple(flag for flag in compiler.FLAGS if flag != name)
    with _rules_swapped(swap), mock.patch.object(compiler, "FLAGS", flags):
        yield


class _Recorder:
    """A pytest plugin that lists the passing tests in which each workaround was at work."""

    def __init__(self):
        self.reproducers, self._at_work = collections.defaultdict(list), set()

    def watched(self, table: Table, rule: Callable) -> Callable:
        def run(*arguments, **named):
            before, result = table.state and table.state(arguments[0]), "raised"
            try:
                result = rule(*arguments, **named)
                return result
            finally:
                if result is not table.leaves or (before and before != table.state(arguments[0])):
                    self._at_work.add(table.name_of(rule))

        return run

    def pytest_runtest_call(self, item):
        source = inspect.getsource(item.function)
        self._at_work = {f for f in compiler.AVOIDING_FAULTS if f.partition("=")[0] in source}

    def pytest_runtest_logreport(self, report):
        for name in self._at_work if report.when == "call" and report.passed else ():
            self.reproducers[name].append((report.duration, report.nodeid))


def _pytest(tests: list[str], *plugins) -> int:
    with open(os.devnull, "w") as nowhere, contextlib.redirect_stdout(nowhere):
        return pytest.main(
            ["-p", "no:cacheprovider", "-p", "no:faulthandler", *tests], list(plugins)
        )


def _reproducers_in(file: str) -> dict[str, list]:
    with _rules_swapped((recorder := _Recorder()).watched):
        _pytest([str(_TESTS / f"test_{file}.py")], recorder)
    return recorder.reproducers


def _find_reproducers(files: list[str], jobs: int) -> dict[str, list[str]]:
    """The quickest come first."""
    timed = collections.defaultdict(list)
    for file, found in run_isolated(_reproducers_in, files, jobs, per_process=1):
        if isinstance(found, Crash):
            sys.exit(f"test_{file}.py {found}")
        for name, tests in found.items():
            timed[name] += tests
    return {name: [test for _, test in sorted(tests)] for name, tests in timed.items()}


def main() -> int:
    parser = parser_for("suites.workarounds", __doc__)
    parser.add_argument("--list", action="store_true", help="only print each with its fault")
    parser.add_argument("--files", nargs="+", default=_FILES.split(), help="look in test_FILE.py")
    arguments, named = parser.parse_args(), faults()
    if arguments.list:
        print("\n".join(f"{name}: {fault}" for name, fault in named.items()))
        return 0
    os.chdir(_TESTS.parents[1])
    kept = arguments.log and arguments.log.with_suffix(".reproducers")
    if kept and kept.exists():
        reproducers = json.loads(kept.read_text())
    else:
        reproducers = _find_reproducers(arguments.files, arguments.jobs)
        if kept:
            kept.write_text(json.dumps(reproducers))

    def judge(names: list[str]) -> list[Verdict]:
        (name,) = names
        with without(name):
            for test in reproducers.get(name, ()):
                if _pytest([test]) == pytest.ExitCode.TESTS_FAILED:
                    return [(NEEDED, test)]
        return [(UNNEEDED if name in reproducers else UNTESTED, named[name])]

    # A crash or a hang shows the fault as well as a failure does.
    shown = NEEDED, CRASHED
    return exit_status(run_logged(judge, named, arguments, per_process=1, usual=shown), shown)


if __name__ == "__main__":
    sys.exit(main())
