"""Reading MLIR files as users save them."""

import codecs
import json
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from torch_mlir import ir

from ..errors import InputError
from .diagnostics import location_text

_BYTECODE_MAGIC = b"ML\xefR"
_UNNAMED = "-"


@dataclass(frozen=True)
class Source:
    """MLIR text, or bytecode if `text` is None. `on_disk` says that `data` is the file `name`."""

    name: str
    data: bytes
    text: str | None
    on_disk: bool = False

    def split(self, marker: str) -> list["Source"]:
        """The parts between the lines that start with `marker`, each with its line numbers kept."""
        if self.text is None:
            return [self]
        parts, skipped = [], 0
        for part in re.split(rf"(?m)^[ \t]*{re.escape(marker)}(?!-).*$", self.text):
            text = "\n" * skipped + part
            parts.append(Source(self.name, text.encode(), text))
            skipped += part.count("\n")
        return parts

    def parse(self, context: ir.Context) -> ir.Module:
        """Raises `ir.MLIRError`; `place` makes its locations presentable."""
        if self.on_disk:
            return ir.Module.parseFile(self.name, context)
        module = ir.Module.parse(self.data, context)
        if self.text is None:
            return module
        # The bindings cannot name a buffer, so put the name into the locations and parse again.
        printed = module.operation.get_asm(enable_debug_info=True)
        name = json.dumps(self.name, ensure_ascii=False)
        return ir.Module.parse(printed.replace(f'loc("{_UNNAMED}":', f"loc({name}:"), context)

    def place(self, location: ir.Location) -> str:
        where = location_text(location)
        if where.startswith(f"{_UNNAMED}:"):
            return self.name + where.removeprefix(_UNNAMED)
        return f"{self.name}:0:0" if where == "<unknown>" else where


def read_source(path: str) -> Source:
    """Read a file, or standard input for "-"."""
    name = "<stdin>" if path == "-" else path
    try:
        data = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
    except OSError as error:
        raise InputError(f"cannot open input file '{path}': {error.strerror}") from None
    if data.startswith(_BYTECODE_MAGIC):
        return Source(name, data, None)
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = data.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    if re.search(r"[\x00-\x08\x0e-\x1a]", text):
        raise InputError(f"'{name}' is a binary file, but must be MLIR text or MLIR bytecode")
    text = re.sub(r"\r\n?", "\n", text)
    clean = text.encode()
    return Source(name, clean, text, on_disk=path != "-" and clean == data and Path(path).is_file())
