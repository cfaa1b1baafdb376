"""Taking the input through the passes. A module travels as bytes, empty after a failure."""

import io
import itertools
import os
import re
import sys
from collections.abc import Sequence

from torch_mlir import ir

from ...backends.files import replacing
from ...passes.mlir.context import new_context
from ...passes.mlir.diagnostics import Diagnostic
from ...passes.mlir.dispatches import dispatches_set_aside
from ..mlir_files import AS_TEXT, parse_source, read_source, run_stock
from . import passes
from .arguments import Arguments
from .expectations import discrepancies
from .passes import OURS, Pass

# Each of these matches the names of the options that one kind of run of the stock tool is given.
_FOR_PARSING = "split-|allow-unreg|irdl|load-dialect|mlir-very-unsafe|mlir-.*diagnostic"
_FOR_PRINTING = "(?!o$|.*split-|verify-diagnostics|dump-pass|run-reproducer|allow-unreg)"
_FOR_BYTECODE = f"(?!emit-bytecode|elide-resource){_FOR_PRINTING}"
_FOR_TEXT = f"(?!mlir-(elide|pretty|print-(skip|debuginfo|op-generic))){_FOR_BYTECODE}"
_STOCK_DIAGNOSTIC = re.compile(r"(?m)^(?:(\S.*?): )?(error|warning|remark|note): (?!see cur)(.*)")
_REPRODUCER = '\n{-# external_resources: { mlir_reproducer: { pipeline: "%s" } } #-}\n'


class Job:
    """One command line, from its input file to its output."""

    def __init__(self, given: Arguments) -> None:
        self._given, self._source = given, read_source(given.input)
        self._name = "<stdin>" if given.input == "-" else given.input
        self._lines = self._source.decode(errors="replace").split("\n")
        self._verify = given.get("verify-diagnostics")
        self._produced: list[Diagnostic] = []
        stored = re.search(rb'mlir_reproducer:\s*\{\s*pipeline:\s*"(.*)"', self._source)
        if stored and given.is_on("run-reproducer"):
            given.passes = passes.from_pipeline(os.fsdecode(stored[1]).replace("\\22", '"'))

    def run(self) -> tuple[bytes, bool]:
        """The output, and whether all went well."""
        if self._given.is_on("dump-pass-pipeline"):
            heading = f"Pass Manager with {len(self._given.passes)} passes:"
            print(heading, passes.as_pipeline(self._given.passes), sep="\n", file=sys.stderr)
        options = self._given.for_stock(_FOR_PARSING)
        text = self._relayed(*parse_source(self._source, self._name, options))
        outputs = [part and self._run_part(part) for part in re.split(rb"(?m)^// -----\n", text)]
        marker = os.fsencode(self._given.get("output-split-marker", "// -----") + "\n")
        if self._verify is None:
            return marker.join(outputs), all(outputs)
        lenient = self._verify == "only-expected"
        errors = list(discrepancies(self._name, self._lines, self._produced, lenient))
        for error in errors:
            self._show(error)
        return marker.join(outputs), not errors and (all(outputs) or bool(self._produced))

    def _run_part(self, text: bytes) -> bytes:
        order = passes.in_running_order(self._given.passes)
        stretches = [list(part) for _, part in itertools.groupby(order, lambda p: p.name in OURS)]
        data, last = text, []
        for stretch in stretches:
            if data and (stretch[0].name in OURS or b'"stream.executable"' in data):
                module = ir.Module.parse(data, new_context())
                run = self._run_ours if stretch[0].name in OURS else self._run_round_dispatches
                data = _written(module) if run(module, stretch) else b""
            elif stretch is stretches[-1]:
                last = stretch
            else:
                data = self._run_between(data, stretch)
        has_grid = b'"stream.executable"' in data and b"#gpu." in data
        data = self._printed(data) if has_grid else self._run_stock(data, last, _FOR_PRINTING)
        crash = not data and self._given.get("mlir-pass-pipeline-crash-reproducer")
        # This takes the place of the stock tool's own reproducer, which lacks our passes.
        name = crash or self._given.get("mlir-generate-reproducer")
        if name and any(step.name in OURS for step in order):
            pipeline = passes.as_pipeline(self._given.passes).replace('"', "\\22")
            with replacing(name) as file:
                file.write(text + os.fsencode(_REPRODUCER % pipeline))
        return data

    def _printed(self, data: bytes) -> bytes:
        """The stock tool cannot read a GPU's kernels, since it lacks the dialect `gpu`."""
        is_on, file = self._given.is_on, io.BytesIO()
        module = ir.Module.parse(data, new_context())
        if is_on("emit-bytecode"):
            module.operation.write_bytecode(file)
        else:
            module.operation.print(
                file=file,
                binary=True,
                print_generic_op_form=is_on("mlir-print-op-generic"),
                enable_debug_info=is_on("mlir-print-debuginfo"),
                use_local_scope=is_on("mlir-print-local-scope"),
            )
        return file.getvalue()

    def _run_ours(self, module: ir.Module, stretch: Sequence[Pass]) -> bool:
        for step in stretch:
            roots = [module.operation]
            for anchor in step.anchors[1:]:
                blocks = [block for root in roots for region in root.regions for block in region]
                inside = [op.operation for block in blocks for op in block]
                roots = [op for op in inside if anchor in ("any", op.name)]
            self._dump("Before", step, module)
            successes = [step.run(root, self._report) for root in roots]
            self._dump("After", step, module)
            if not all(successes):
                return False
        return True

    def _run_round_dispatches(self, module: ir.Module, stretch: Sequence[Pass]) -> bool:
        with dispatches_set_aside(module):
            if data := self._run_between(_written(module), stretch):
                result = ir.Module.parse(data, module.context)
                for op in list(module.body):
                    op.erase()
                for op in list(result.body):
                    module.body.append(op)
        return bool(data)

    def _run_between(self, data: bytes, stretch: Sequence[Pass]) -> bytes:
        # The flags that ask for generic text would also apply to the dumps that the user reads.
        if any("print-ir" in name for name in self._given):
            return self._run_stock(data, stretch, _FOR_BYTECODE, "--emit-bytecode")
        return self._run_stock(data, stretch, _FOR_TEXT, *AS_TEXT)

    def _run_stock(self, data: bytes, stretch: Sequence[Pass], names: str, *more: str) -> bytes:
        # Unknown ops were judged by the parser. As "<stdin>", bytecode would be quoted in errors.
        arguments = [*self._given.for_stock(names), *more, *passes.as_arguments(stretch)]
        arguments.append("/dev/stdin")
        return data and self._relayed(*run_stock(arguments, data, any_dialect=True))

    def _dump(self, when: str, step: Pass, module: ir.Module) -> None:
        option = f"mlir-print-ir-{when.lower()}"
        if self._given.is_on(f"{option}-all") or step.name in self._given.get(option, ""):
            banner = f"// -----// IR Dump {when} {OURS[step.name]} ({step.name}) //----- //"
            print(banner, module, sep="\n", file=sys.stderr)

    def _relayed(self, output: bytes, messages: str) -> bytes:
        found = [] if self._verify is None else _STOCK_DIAGNOSTIC.findall(messages)
        self._produced += [Diagnostic(kind, at or "<unknown>", text) for at, kind, text in found]
        sys.stderr.write("" if found else messages)
        return output

    def _report(self, diagnostic: Diagnostic) -> None:
        level = self._given.get("mlir-diagnostic-verbosity-level")
        if diagnostic.severity == "error" or level not in ("errors", "warnings"):
            (self._show if self._verify is None else self._produced.append)(diagnostic)

    def _show(self, diagnostic: Diagnostic) -> None:
        print(diagnostic, file=sys.stderr)
        place = re.match(rf"{re.escape(self._name)}:(\d+):(\d\d?\d?)\b", diagnostic.location)
        if place and 0 < int(place[1]) <= len(self._lines):
            quoted = self._lines[int(place[1]) - 1][:1000]
            print(quoted, "^".rjust(int(place[2])), sep="\n", file=sys.stderr)


def _written(module: ir.Module) -> bytes:
    """Each of the two builds of MLIR lacks some dialects, whose ops only generic text can carry."""
    text: str = module.operation.get_asm(print_generic_op_form=True, enable_debug_info=True)
    return text.encode()
