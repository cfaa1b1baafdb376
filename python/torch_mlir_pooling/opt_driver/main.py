"""The entry point."""

import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, PoolingError
from ..planner.linalg.strategies import STRATEGIES
from ..pooling_pass.lowering import NAME
from ..toolchain.mlir_files import read_source
from . import arguments, stock
from .processing import Job

_HELP = f"""\
OVERVIEW: torch-mlir-opt, with the pass --{NAME}

USAGE: torch-mlir-pooling-opt [options] <input file>

  --{NAME}  - Lower Torch and ONNX pooling ops to linalg.generic
    strategy=<name>  - Force one of: {", ".join(STRATEGIES)}
    strict           - Make a pooling op that cannot be lowered an error
    target=<name>    - Plan for the cpu (default) or the gpu

EXAMPLES:
  torch-mlir-pooling-opt model.mlir --{NAME}="strategy=window strict"
  torch-mlir-pooling-opt model.mlir --pass-pipeline='builtin.module({NAME},cse)'

Everything else is as in torch-mlir-opt:
"""
_QUERIES = ("version", "list-passes", "show-dialects")


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except PoolingError as error:
        print(f"torch-mlir-pooling-opt: error: {error}", file=sys.stderr)
        return 1
    except BrokenPipeError:
        # The reader has gone. Keep the interpreter from flushing to it at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1


def _run(argv: Sequence[str]) -> int:
    given = arguments.parse(argv)
    for name, word in given.options.items():
        if name == "h" or name.startswith("help") or name in _QUERIES:
            print(_HELP if name not in _QUERIES else "", end="", flush=True)
            status = subprocess.run([stock.EXECUTABLE, word], stdin=subprocess.DEVNULL).returncode
            print(f"  --{NAME}\n" if name == "list-passes" else "", end="")
            return status
    source = read_source(given.input)
    parts = [source] if given.split_marker is None else source.split(given.split_marker)
    outputs, successes = zip(*(Job(part, given).run() for part in parts), strict=True)
    output = f"{given.output_marker}\n".encode().join(outputs)
    if given.output == "-":
        sys.stdout.buffer.write(output)
        sys.stdout.buffer.flush()
    elif all(successes):
        _write_whole(given.output, output)
    return 0 if all(successes) else 1


def _write_whole(name: str, data: bytes) -> None:
    """Write a file completely or not at all."""
    path = Path(name)
    try:
        if path.exists() and not path.is_file():
            path.write_bytes(data)
            return
        path = path.resolve()
        partial = path.with_name(f".{path.name}.{os.getpid()}")
        try:
            partial.write_bytes(data)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write output file '{name}': {error.strerror}") from None
