"""Time whole video models on IREE, with our passes and with stock torch-mlir, beside eager."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import torch

import torch_mlir_pooling
from torch_mlir_pooling import CompilationError, fx
from torch_mlir_pooling.backends.iree.compiler import compile_module
from torch_mlir_pooling.backends.iree.machine import Machine
from torch_mlir_pooling.backends.iree.runtime import ENTRY, Program
from torch_mlir_pooling.drivers.cli.torch_subjects import torchvision_model
from torch_mlir_pooling.passes.mlir.stock_passes import FX_TO_BACKEND, to_linalg

from .benchmark.timing import THREADS, microseconds, wait_until_idle
from .models import X3dBlock
from .tables import Table

SMALL, LARGE = (1, 3, 16, 112, 112), (1, 3, 16, 224, 224)
CLIPS = {
    "r3d_18": SMALL,
    "mc3_18": SMALL,
    "r2plus1d_18": SMALL,
    "s3d": LARGE,
    "mvit_v2_s": LARGE,
    "x3d-block": LARGE,
}


def build(name: str) -> tuple[torch.nn.Module, torch.Tensor]:
    torch.manual_seed(0)
    model = X3dBlock().eval() if name == "x3d-block" else torchvision_model(name)
    return model, torch.randn(CLIPS[name])


def stock_flatbuffer(model, clip) -> bytes:
    """The model through torch-mlir's own lowerings, or nothing if they refuse it."""
    module = fx.export_and_import(model, clip)
    try:
        to_linalg(module, FX_TO_BACKEND)
    except CompilationError:
        return b""
    return compile_module(module).flatbuffer


def check(found, expected: torch.Tensor) -> None:
    allowed = 1e-4 * expected.abs().max().item()
    torch.testing.assert_close(torch.as_tensor(found), expected, atol=allowed, rtol=0)


def milliseconds(function) -> float:
    wait_until_idle()
    return microseconds(function, seconds=3) / 1000


def time_saved(path: Path, model, clip) -> tuple[float, float]:
    """Check a saved file against eager. Returns eager's milliseconds, and the file's."""
    run, array = torch_mlir_pooling.load(path), clip.numpy()
    check(run(array), model(clip))
    return milliseconds(lambda: model(clip)), milliseconds(lambda: run(array))


def time_stock(flatbuffer: bytes, model, clip) -> str:
    """One call, which is long enough to need no warm-up."""
    if not flatbuffer:
        return "fails"
    program = Program(flatbuffer, Machine().platform, ENTRY, ["f32"])
    program.session()
    start = time.perf_counter()
    (found,) = program([clip.numpy()])
    seconds = time.perf_counter() - start
    check(found.view("float32"), model(clip))
    return f"{seconds * 1000:.0f}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m e2e.video_speed", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=CLIPS, default=CLIPS, metavar="NAME")
    parser.add_argument("--keep", type=Path, help="a folder in which compiled models are reused")
    parser.add_argument("--compile-only", action="store_true", help="only fill that folder")
    parser.add_argument("--no-stock", action="store_true", help="leave out stock torch-mlir")
    arguments = parser.parse_args()
    torch.set_num_threads(THREADS)
    table = Table(["model", "eager, ms", "ours, ms", "ours / eager", "torch-mlir, ms"], 12)
    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        folder = arguments.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for name in arguments.models:
            model, clip = build(name)
            ours, stock = folder / f"{name}.vmfb", folder / f"{name}-stock.vmfb"
            if not ours.exists():
                torch_mlir_pooling.compile(model, clip, backend="iree").save(ours)
            if not (stock.exists() or arguments.no_stock):
                stock.write_bytes(stock_flatbuffer(model, clip))
            if not arguments.compile_only:
                eager, saved = time_saved(ours, model, clip)
                theirs = "-" if arguments.no_stock else time_stock(stock.read_bytes(), model, clip)
                table.row(name, f"{eager:.0f}", f"{saved:.0f}", f"{saved / eager:.2f}", theirs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
