"""The `torch-mlir-pooling` command."""

import argparse
import functools
import json
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from ..backends.iree.machine import DEVICES
from ..compiled.options import BACKENDS
from . import jobs
from .supervisor import supervise

EXIT_STATUS = {
    "ok": 0,
    "mismatch": 1,
    "bad input": 2,
    "compile failure": 3,
    "run failure": 4,
    "crash": 5,
}

_EPILOG = f"""\
examples:
  torch-mlir-pooling explain torchvision:r3d_18 --input-shape 1x3x16x112x112
  torch-mlir-pooling explain model.mlir --json
  torch-mlir-pooling check model.pt2 --backend native
  torch-mlir-pooling check model.onnx --backend iree --input-shape 1x3x224x224

exit status:
  {", ".join(f"{code} {name}" for name, code in EXIT_STATUS.items())}
"""


def _shape(text: str) -> list[int]:
    sizes = re.split(r"\s*[xX,\u00d7]\s*|\s+", text.strip().strip("()[]").strip(" ,"))
    if not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"'{text}' is not a shape such as 1x3x224x224")
    return list(map(int, sizes))


def _parser() -> argparse.ArgumentParser:
    style: dict[str, Any] = {
        "epilog": _EPILOG,
        "formatter_class": argparse.RawDescriptionHelpFormatter,
    }
    parser = argparse.ArgumentParser(
        "torch-mlir-pooling", description="Look at, or check, the pooling of a model.", **style
    )
    commands = parser.add_subparsers(dest="command", required=True)
    for name, summary, files, backend in (
        ("explain", "list each pooling op with its strategy", ".pt2, .onnx or .mlir", "iree"),
        (
            "check",
            "compile, run and compare with eager or ONNX Runtime",
            ".pt2 or .onnx",
            "native, or iree for ONNX",
        ),
    ):
        command = commands.add_parser(name, help=summary, description=summary, **style)
        command.add_argument("model", metavar="MODEL", help=f"a {files} file, or torchvision:NAME")
        command.add_argument(
            "--input-shape",
            type=_shape,
            action="append",
            default=[],
            metavar="SHAPE",
            help="such as 1x3x224x224, once for each input",
        )
        command.add_argument("--backend", choices=BACKENDS, help=f"default: {backend}")
        command.add_argument("--device", choices=DEVICES, default="cpu")
        command.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    argv = sys.argv[1:] if argv is None else argv
    given = _parser().parse_args(argv)
    job = functools.partial(
        getattr(jobs, given.command), given.model, given.input_shape, given.backend, given.device
    )
    try:
        result = supervise(job)
    except KeyboardInterrupt:
        return 130
    if result["status"] == "crash":
        result["command"] = shlex.join(["torch-mlir-pooling", *argv])
    if given.json:
        print(json.dumps({"model": given.model, **result}, indent=2))
    elif "message" in result:
        print(_failure_text(result), file=sys.stderr)
    else:
        print(_explanation(result["ops"]) if given.command == "explain" else _verdict(result))
    return EXIT_STATUS[result["status"]]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in (headings, *rows))


def _explanation(ops: Sequence[dict[str, Any]]) -> str:
    headings = ["op", "location", "input", "output", "window", "divisor", "strategy", "why"]
    rows = [
        [
            op["op"],
            PurePath(op["location"]).name,
            *(op[column] for column in headings[2:6]),
            op["strategy"] or "not lowered",
            op["reason"] + (f"; fused with {', '.join(op['fused'])}" if op["fused"] else ""),
        ]
        for op in ops
    ]
    return _table(headings, rows) if rows else "no pooling ops"


def _verdict(result: dict[str, Any]) -> str:
    ops = [[op["op"], op["input"], op["window"], op["strategy"]] for op in result["ops"]]
    errors = [
        [
            output["name"],
            "shape or NaN differs" if output["error"] is None else f"{output['error']:.2e}",
            f"{output['allowed']:.2e}",
            "ok" if output["matches"] else "MISMATCH",
        ]
        for output in result["outputs"]
    ]
    stages = [[name, f"{seconds:.2f} s"] for name, seconds in result["stages"].items()]
    agrees = "agrees with" if result["status"] == "ok" else "DIFFERS from"
    sections = [
        _table(["op", "input", "window", "strategy"], ops),
        _table(["tensor", "largest error", "allowed", ""], errors),
        _table(["stage", "time"], stages),
        f"{result['status']}: {len(ops)} pooling ops lowered, "
        f"and {result['backend']} {agrees} {result['oracle']}",
    ]
    return "\n\n".join(sections[not ops :])


def _failure_text(result: dict[str, Any]) -> str:
    if result["status"] == "bad input":
        return f"torch-mlir-pooling: error: {result['message']}"
    lines = [
        f"torch-mlir-pooling: {result['status']} in the stage '{result['stage']}':",
        result["message"],
    ]
    if result.get("pooling_at_fault") is False:
        lines.append(
            f"The op at fault is {result['op_at_fault'] or 'another one'}. "
            "Pooling is not the cause."
        )
    if "command" in result:
        lines.append(f"To reproduce: {result['command']}")
    if "reproducer" in result:
        lines.append(
            f"The reproducer, the IR as it last entered a stage, is {result['reproducer']}"
        )
    return "\n".join(lines)
