"""The peak memory of `compile`, over the size of a model's weights.

It counts this process, its children and their files in memory, less what was in use before the
model was made. Pages that they share count once. Nothing else may run meanwhile.
"""

import argparse
import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import nn

from torch_mlir_pooling import compile

_WIDTH = 2048
_LAYERS = {
    "linear": (lambda: nn.Linear(_WIDTH, _WIDTH), (8, _WIDTH)),
    "convolution": (lambda: nn.Conv2d(_WIDTH // 4, _WIDTH // 4, 3, padding=1), (1, 512, 14, 14)),
}


def _mebibytes_in_use() -> float:
    sizes = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    return (int(sizes["AnonPages:"]) + int(sizes["Shmem:"])) / 1024


@contextlib.contextmanager
def _sampled() -> Iterator[list[float]]:
    samples, done = [_mebibytes_in_use()], threading.Event()

    def sample() -> None:
        while not done.wait(0.01):
            samples.append(_mebibytes_in_use())

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def _model(kind: str, mebibytes: int) -> tuple[nn.Module, torch.Tensor]:
    layer, shape = _LAYERS[kind]
    count = max(round(mebibytes * 2**20 / layer().weight.nbytes), 1)
    layers = (part for _ in range(count) for part in (layer(), nn.ReLU()))
    return nn.Sequential(*layers).eval(), torch.randn(shape)


def _compile_when_told(kind: str, mebibytes: int, path: str) -> None:
    """A first compilation loads the libraries."""
    compile(*_model(kind, 1), backend="iree")
    print(flush=True)
    input()
    compile(*([path] if path else _model(kind, mebibytes)), backend="iree")


def main() -> None:
    parser = argparse.ArgumentParser("python -m e2e.bench.compile_memory", description=__doc__)
    parser.add_argument("--mebibytes", type=int, default=512, help="of weights")
    parser.add_argument("--child", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    size = arguments.mebibytes
    if arguments.child:
        _compile_when_told(arguments.child[0], size, arguments.child[1])
        return
    for kind in _LAYERS:
        with tempfile.TemporaryDirectory() as folder:
            (model, x), path = _model(kind, size), f"{folder}/model.onnx"
            torch.onnx.export(model, (x,), path, verbose=False)
            for route, given in {"PyTorch": "", "ONNX": path}.items():
                command = [sys.executable, "-m", __spec__.name, f"--mebibytes={size}", "--child"]
                pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
                child = subprocess.Popen([*command, kind, given], **pipes)
                child.stdout.readline()
                with _sampled() as samples:
                    start = time.perf_counter()
                    child.communicate(b"\n")
                if child.returncode:
                    sys.exit(f"{kind} from {route} failed")
                ratio, seconds = (max(samples) - samples[0]) / size, time.perf_counter() - start
                print(f"{kind} from {route}: {ratio:.1f} times the weights, in {seconds:.0f} s")


if __name__ == "__main__":
    main()
