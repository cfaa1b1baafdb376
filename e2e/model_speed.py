"""Time whole models under torch.compile, beside eager and Inductor."""

import statistics
import time

import torch

from torch_mlir_pooling.cli.torch_subjects import torchvision_model

from .benchmark.timing import THREADS
from .tables import Table

_MODELS = {"s3d": (1, 3, 16, 224, 224), "googlenet": (8, 3, 224, 224)}
_ROUNDS = 9


def _milliseconds(name: str, shape) -> dict[str, float]:
    model, x, reports = torchvision_model(name), torch.randn(shape), []
    ours = {"on_report": reports.append}
    contenders = {
        "eager": model,
        "ours": torch.compile(model, backend="mlir_pooling", options=ours),
        "Inductor": torch.compile(model),
        "ours with Inductor": torch.compile(
            model, backend="mlir_pooling", options=ours | {"inductor": True}
        ),
    }
    wanted = model(x)
    for run in contenders.values():
        torch.testing.assert_close(run(x), wanted, rtol=1e-3, atol=1e-3 * wanted.abs().max().item())
    assert len(reports) == 2 and all(reports), reports
    times = {key: [] for key in contenders}
    for _ in range(_ROUNDS):
        for key, run in contenders.items():
            start = time.perf_counter()
            run(x)
            times[key].append(time.perf_counter() - start)
    return {key: statistics.median(values) * 1e3 for key, values in times.items()}


@torch.no_grad()
def main() -> None:
    torch.set_num_threads(THREADS)
    columns = ["eager", "ours", "Inductor", "ours with Inductor"]
    table = Table(["model", *columns, "eager / ours", "Inductor / ours with it"], first_width=10)
    for name, shape in _MODELS.items():
        found = _milliseconds(name, shape)
        ratios = found["eager"] / found["ours"], found["Inductor"] / found["ours with Inductor"]
        table.row(name, *(f"{found[key]:.0f}" for key in columns), *(f"{r:.2f}" for r in ratios))


if __name__ == "__main__":
    main()
