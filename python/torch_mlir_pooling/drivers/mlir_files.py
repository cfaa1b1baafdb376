"""Reading MLIR files as users save them. The stock `torch-mlir-opt` does the parsing."""

import codecs
import os
import re
import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from torch_mlir import ir

from ..errors import CompilationError, InputError
from ..extras import private
from ..passes.mlir.context import new_context
from .iree_dialects import in_generic_form

AS_TEXT = ("--mlir-print-op-generic", "--mlir-print-debuginfo")
_BYTECODE = b"ML\xefR"


def run_stock(
    arguments: Sequence[str], data: bytes = b"", any_dialect: bool = False
) -> tuple[bytes, str]:
    """The output of `torch-mlir-opt`, which is empty after a failure, and its diagnostics."""
    tool = Path(private("torch_mlir._mlir_libs", "__file__")).with_name("torch-mlir-opt")
    if any_dialect:
        # The tool knows `arith` only once it has met linalg, and would take it for an unknown one.
        prelude = b"" if data.startswith(_BYTECODE) else b"#_ = #linalg.unary_fn<abs> "
        arguments, data = ["--allow-unregistered-dialect", *arguments], prelude + data
    done = subprocess.run([tool, *arguments], input=data, capture_output=True)
    if done.returncode < 0:
        cause = signal.Signals(-done.returncode).name
        raise CompilationError(f"torch-mlir-opt died of {cause}, given: {' '.join(arguments)}")
    return done.stdout, os.fsdecode(done.stderr)


def read_source(path: str) -> bytes:
    """A file, or standard input for "-", as bytecode or as UTF-8 text with plain line ends."""
    try:
        with open(0 if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read()
    except OSError as error:
        raise InputError(f"cannot open input file '{path}': {error.strerror}") from None
    if data.startswith(_BYTECODE):
        return data
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = data.decode("utf-16", errors="replace").encode()
    if b"\0" in data:
        raise InputError(f"'{path}' is a binary file, but must be MLIR text or MLIR bytecode")
    return data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def parse_source(data: bytes, name: str, options: Sequence[str] = ()) -> tuple[bytes, str]:
    """Like `run_stock`. The output is the verified module as text, with all its locations."""
    if not data.startswith(_BYTECODE):
        # The tool complains of unmet `expected-*` comments even when it is not asked to verify.
        data = in_generic_form(re.sub(rb"(?m)(//[^\"\n]*)expected-", rb"\1", data), name)
    has_iree_ops = re.search(rb'"(util|flow|stream|hal)\.[\w.]+"\(', data) is not None
    text, messages = run_stock([*AS_TEXT, *options], data, any_dialect=has_iree_ops)
    # The tool cannot be given a name for what it reads from a pipe, so the name goes in afterwards.
    location = b'loc("%s":' % b"".join(b"\\%02X" % byte for byte in os.fsencode(name))
    return text.replace(b'loc("<stdin>":', location), messages.replace("<stdin>", name)


def read_module(path: str) -> ir.Module:
    text, messages = parse_source(read_source(path), path)
    if not text:
        raise InputError(f"cannot parse '{path}':\n{messages.rstrip()}")
    return ir.Module.parse(text, new_context())
