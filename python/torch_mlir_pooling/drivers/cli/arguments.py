"""The command line of `torch-mlir-pooling`."""

import argparse
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ...backends.iree.machine import DEFAULT_CUDA_ARCH, DEFAULT_VULKAN_TARGET, DEVICES
from ...planner.targets.target import TARGET_NAMES
from ..compiled.options import BACKENDS

EXIT_STATUS = {
    "ok": 0,
    "mismatch": 1,
    "bad input": 2,
    "compile failure": 3,
    "run failure": 4,
    "crash": 5,
}

# An input of this shape is made, so a slip of the hand could otherwise use up all the memory.
_MOST_ELEMENTS = 2**32
_EPILOG = f"""\
examples:
  torch-mlir-pooling explain torchvision:r3d_18 --input-shape 1x3x16x112x112 --backend iree
  torch-mlir-pooling explain model.mlir --json
  torch-mlir-pooling check model.pt2 --backend native
  torch-mlir-pooling check model.onnx --backend iree --input-shape 1x3x224x224
  torch-mlir-pooling profile model.onnx
  torch-mlir-pooling compile model.pt2 -o model.vmfb --cpu x86-64-v3
  torch-mlir-pooling check model.pt2 --compiled model.vmfb --input clip.npy
  torch-mlir-pooling compile model.onnx -o model.vmfb --triple aarch64-linux-gnu

exit status:
  {", ".join(f"{code} {name}" for name, code in EXIT_STATUS.items())}
"""
_HELP: dict[str, Any] = {"epilog": _EPILOG, "formatter_class": argparse.RawDescriptionHelpFormatter}


@dataclass
class Request:
    """What the user asked for. A command that lacks a flag has its default."""

    command: str
    model: str
    input_shape: list[list[int]] = field(default_factory=list)
    input: list[str] = field(default_factory=list)
    backend: str | None = None
    strategy: str | None = None
    device: str = "cpu"
    triple: str | None = None
    cpu: str | None = None
    cuda_arch: str | None = None
    vulkan_target: str | None = None
    compiled: str | None = None
    target: str | None = None
    emit: Literal["vmfb", "linalg", "torch"] = "vmfb"
    output: str = "-"
    json: bool = False
    verify: bool = True


def parse(argv: Sequence[str]) -> Request:
    parser = argparse.ArgumentParser(
        "torch-mlir-pooling",
        description="Look at the pooling of a model, or check, time or compile the model.",
        **_HELP,
    )
    commands = parser.add_subparsers(dest="command", required=True)

    def add(name: str, summary: str, files: str) -> argparse.ArgumentParser:
        command = commands.add_parser(name, help=summary, description=summary, **_HELP)
        _add_common(command, files)
        return command

    explain = add(
        "explain", "list each pooling op and convolution with its strategy", ".pt2, .onnx or .mlir"
    )
    explain.add_argument("--backend", choices=BACKENDS, help="default: the pass's own linalg")
    _add_machine(explain)

    check = add("check", "compile, run and compare with eager or ONNX Runtime", ".pt2 or .onnx")
    check.add_argument("--backend", choices=BACKENDS, help="default: native, or iree for ONNX")
    check.add_argument("--compiled", metavar="FILE", help="check this .vmfb, and compile nothing")

    add("profile", "time each dispatch on IREE, with its op, layer and kernel", ".pt2 or .onnx")

    build = add("compile", "compile to a file that stock IREE runs", ".pt2 or .onnx")
    build.add_argument(
        "-o", "--output", required=True, metavar="OUT", help="the file, or - for standard output"
    )
    build.add_argument(
        "--emit",
        choices=("vmfb", "linalg", "torch"),
        default="vmfb",
        help="IREE's module (the default), or the MLIR of an earlier stage",
    )
    build.add_argument(
        "--target",
        choices=TARGET_NAMES,
        help="what --emit is for: cpu and gpu give portable MLIR; default: IREE on the machine",
    )
    build.add_argument("--backend", choices=("iree",), help="the only one that can be saved")
    build.add_argument(
        "--no-verify",
        dest="verify",
        action="store_false",
        help="do not compare the result with eager or ONNX Runtime",
    )
    _add_machine(build)
    return Request(**vars(parser.parse_args(argv)))


def _add_common(command: argparse.ArgumentParser, files: str) -> None:
    command.add_argument("model", metavar="MODEL", help=f"a {files} file, or torchvision:NAME")
    command.add_argument(
        "--input-shape",
        type=_shape,
        action="append",
        default=[],
        metavar="SHAPE",
        help="such as 1x3x224x224, once for each input",
    )
    command.add_argument(
        "--input",
        action="append",
        default=[],
        metavar="FILE.npy",
        help="values to run the model on, once for each input",
    )
    command.add_argument("--device", choices=DEVICES, default="cpu")
    command.add_argument("--strategy", metavar="NAME", help="force this wherever it applies")
    command.add_argument("--json", action="store_true", help="print the result as JSON")


def _add_machine(command: argparse.ArgumentParser) -> None:
    group = command.add_argument_group("the machine to compile for, by default this one")
    group.add_argument("--triple", help="such as aarch64-linux-gnu or x86_64-linux-gnu")
    group.add_argument(
        "--cpu", help="such as x86-64-v3 or neoverse-v1; with --triple alone, any CPU will do"
    )
    group.add_argument(
        "--cuda-arch", metavar="ARCH", help=f"for --device cuda; default: {DEFAULT_CUDA_ARCH}"
    )
    group.add_argument(
        "--vulkan-target",
        metavar="GPU",
        help=f"for --device vulkan, such as rdna3 or ampere; default: {DEFAULT_VULKAN_TARGET}",
    )


def _shape(text: str) -> list[int]:
    sizes = re.split(r"\s*[xX,\u00d7]\s*|\s+", text.strip().strip("()[]").strip(" ,"))
    if not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"'{text}' is not a shape such as 1x3x224x224")
    if math.prod(map(int, sizes)) > _MOST_ELEMENTS:
        raise argparse.ArgumentTypeError(f"'{text}' has more than {_MOST_ELEMENTS:,} elements")
    return list(map(int, sizes))
