"""The main job: lower the VideoResNet's pool, then ship r3d_18 as a .vmfb file and time it."""

import sys
import tempfile
from pathlib import Path

import torch

import torch_mlir_pooling
from torch_mlir_pooling.drivers.opt.main import main as run_driver

from . import cases, video_speed
from .benchmark.timing import THREADS


def main() -> int:
    source = cases.DATA / "videoresnet-avg-pool3d.mlir"
    print(
        f"1. torch-mlir-pooling-opt --convert-torch-pooling-to-linalg {source.name}\n", flush=True
    )
    if run_driver([str(source), "--convert-torch-pooling-to-linalg=strict", "--canonicalize"]):
        return 1

    model, clip = video_speed.build("r3d_18")
    print(f"2. Compiling r3d_18 at {list(clip.shape)} for IREE, in under a minute\n", flush=True)
    compiled = torch_mlir_pooling.compile(model, clip, backend="iree")
    for entry in compiled.report:
        print(f"   {entry.op} of {entry.input}: {entry.strategy} ({entry.reason})")

    torch.set_num_threads(THREADS)
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        compiled.save(path := Path(folder, "r3d_18.vmfb"))
        size = path.stat().st_size / 1e6
        print(f"\n3. Saved {path.name} ({size:.0f} MB). Loading and timing it\n", flush=True)
        eager, ours = video_speed.time_saved(path, model, clip)
    print(f"   It agrees with eager, and takes {ours:.0f} ms on IREE against {eager:.0f} ms.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
