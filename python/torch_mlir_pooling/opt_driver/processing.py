"""Taking one module through the steps."""

import io
import re
import sys
from collections.abc import Sequence

from torch_mlir import ir

from ..pooling_pass.lowering import NAME
from ..toolchain.context import new_context
from ..toolchain.diagnostics import Diagnostic
from ..toolchain.mlir_files import Source
from . import stock
from .arguments import Arguments
from .expectations import discrepancies
from .steps import OurStep

# These shape the final output, and would damage the IR between two steps.
_OUTPUT_OPTIONS = ("emit-bytecode-version", "elide-resource-data-from-bytecode")
_STOCK_DIAGNOSTIC = re.compile(r"(?m)^(?:(\S.*?): )?(error|warning|remark|note): (.*)$")
_SEVERITIES = {"errors": ("error",), "warnings": ("error", "warning")}


class Job:
    """One input, or one part of a split input."""

    def __init__(self, source: Source, arguments: Arguments) -> None:
        self._source = source
        self._arguments = arguments
        self._produced: list[Diagnostic] = []
        self._context = new_context()
        self._context.allow_unregistered_dialects = arguments.is_on("allow-unregistered-dialect")

    def run(self) -> tuple[bytes, bool]:
        """The output, and whether the job succeeded."""
        output = self._process()
        if self._arguments.verify is None:
            return output or b"", output is not None
        only_expected = self._arguments.verify == "only-expected"
        errors = discrepancies(
            self._source.name, self._source.text or "", self._produced, only_expected
        )
        for error in errors:
            self._show(error)
        return output or b"", not errors and (output is not None or bool(self._produced))

    def _process(self) -> bytes | None:
        module = self._parse(self._source)
        steps = list(self._arguments.steps)
        last = steps.pop() if steps and isinstance(steps[-1], list) else []
        for step in steps:
            if module is None:
                break
            if isinstance(step, OurStep):
                module = module if self._lower(module, step) else None
            else:
                data = self._run_stock(module, [*step, "--emit-bytecode"], skipping=_OUTPUT_OPTIONS)
                module = (
                    None if data is None else self._parse(Source(self._source.name, data, None))
                )
        assert isinstance(last, list)
        return None if module is None else self._run_stock(module, last)

    def _parse(self, source: Source) -> ir.Module | None:
        try:
            return source.parse(self._context)
        except ir.MLIRError as error:
            for found in error.error_diagnostics:
                self._report(Diagnostic("error", source.place(found.location), found.message))
                for note in found.notes:
                    if not note.message.startswith("see current operation"):
                        self._report(Diagnostic("note", source.place(note.location), note.message))
            if not error.error_diagnostics:
                self._report(Diagnostic("error", source.name, "the file is not valid MLIR"))
            return None

    def _lower(self, module: ir.Module, step: OurStep) -> bool:
        roots = [module.operation]
        for anchor in step.anchors:
            children = (
                op for root in roots for region in root.regions for block in region for op in block
            )
            roots = [op.operation for op in children if anchor in ("any", op.operation.name)]
        self._dump("Before", module)
        errors = [step.lowering.run(root, lambda found, _: self._report(found)) for root in roots]
        self._dump("After", module)
        return not any(errors)

    def _dump(self, when: str, module: ir.Module) -> None:
        option = f"mlir-print-ir-{when.lower()}"
        if self._arguments.is_on(f"{option}-all") or NAME in self._arguments.value(option).split(
            ","
        ):
            banner = f"// -----// IR Dump {when} ConvertTorchPoolingToLinalg ({NAME}) //----- //"
            print(banner, module, sep="\n", file=sys.stderr)

    def _run_stock(
        self, module: ir.Module, passes: Sequence[str], skipping: Sequence[str] = ()
    ) -> bytes | None:
        given = self._arguments.options
        options = [
            word for name, word in given.items() if name not in skipping and NAME not in word
        ]
        if self._arguments.verify is not None:
            options.append("--mlir-print-op-on-diagnostic=false")
        data = io.BytesIO()
        module.operation.write_bytecode(data)
        output, messages = stock.run([*options, *passes], data.getvalue())
        found = [
            Diagnostic(m[2], m[1] or "<unknown>", m[3])
            for m in _STOCK_DIAGNOSTIC.finditer(messages)
        ]
        if self._arguments.verify is not None and found:
            self._produced += found
        else:
            sys.stderr.write(messages)
        return output

    def _report(self, diagnostic: Diagnostic) -> None:
        level = self._arguments.value("mlir-diagnostic-verbosity-level")
        if diagnostic.severity not in _SEVERITIES.get(level, (diagnostic.severity,)):
            return
        self._produced.append(diagnostic)
        if self._arguments.verify is None:
            self._show(diagnostic)

    def _show(self, diagnostic: Diagnostic) -> None:
        print(diagnostic, file=sys.stderr)
        place = re.fullmatch(rf"{re.escape(self._source.name)}:(\d+):(\d+)", diagnostic.location)
        lines = (self._source.text or "").split("\n")
        if (
            place
            and 0 < int(place[1]) <= len(lines)
            and len(line := lines[int(place[1]) - 1]) < 1000
        ):
            print(line, " " * (int(place[2]) - 1) + "^", sep="\n", file=sys.stderr)
