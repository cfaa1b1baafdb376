"""Time our pooling beside its peers, each in a process of its own, and print Markdown tables."""

import argparse
import math
import multiprocessing
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace

import torch

from ..cases import Case, read_rows
from ..tables import Table
from . import contenders, overheads

PEERS = ("eager", "Inductor", "ONNX Runtime", "OpenVINO", "torch-mlir")
VARIANTS = {
    "channels-last": {"channels_last": True},
    "int8": {"dtype": "uint8", "quantize": [0.05, 120, 0.05, 120]},
    "bf16": {"dtype": "bfloat16"},
}
PARTS = ("listed", "unseen", *VARIANTS, "dynamic", "scaling", "overheads")


class Workers:
    """One process for each contender. They take turns on each row, so drift hits them alike."""

    def __init__(self, device: str):
        self.device = device
        self._pools = {}

    def run(self, name: str, function, *arguments):
        if name not in self._pools:
            self._pools[name] = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        time.sleep(0.05)  # lets the previous contender's threads stop spinning
        try:
            return self._pools[name].submit(function, *arguments).result()
        except BrokenProcessPool:
            del self._pools[name]
            return "crash"

    def time(self, name: str, case: Case) -> float | str:
        return self.run(name, contenders.measure, name, case, self.device)


def ratio(top, bottom) -> float | None:
    return top / bottom if isinstance(top, float) and isinstance(bottom, float) else None


def show(
    title: str, rows: list[Case], columns: list[str], ratios: list[str], measure
) -> list[dict]:
    """Print a table of times in microseconds, then ratios, with the ratios' geometric means."""
    print(f"\n### {title}\n")
    table = Table(["row", *columns, *ratios], first_width=18)
    results = []
    for case in rows:
        results.append(found := measure(case))
        times = [found[n] if isinstance(found[n], str) else f"{found[n]:.0f}" for n in columns]
        table.row(case.name, *times, *(f"{found[n]:.2f}" if found[n] else "-" for n in ratios))
    known = ([found[name] for found in results if found[name]] for name in ratios)
    means = [f"**{statistics.geometric_mean(values):.2f}**" if values else "-" for values in known]
    table.row("geometric mean", *[""] * len(columns), *means)
    return results


def compare(workers: Workers, title: str, rows: list[Case], names: list[str]) -> list[dict]:
    quotients = {
        "eager / native": ("eager", "native"),
        "peer / native": ("peer", "native"),
        "native / limit": ("native", "limit"),
        "torch-mlir / our linalg": ("torch-mlir", "our linalg"),
    }
    if "native" not in names:
        quotients["eager / our linalg"] = ("eager", "our linalg")
    quotients = {key: pair for key, pair in quotients.items() if set(pair) <= {*names, "peer"}}

    def measure(case: Case) -> dict:
        found = {name: workers.time(name, case) for name in names}
        peers = [found[name] for name in PEERS if isinstance(found.get(name), float)]
        found["peer"] = min(peers, default="n/a")
        return found | {key: ratio(found[a], found[b]) for key, (a, b) in quotients.items()}

    return show(title, rows, names, list(quotients), measure)


def dynamic(workers: Workers, rows: list[Case]) -> None:
    def measure(case: Case) -> dict:
        # Export fixes a dimension whose example is 1.
        case = replace(case, shape=[max(case.shape[0], 2), *case.shape[1:]])
        symbolic = replace(case, dynamic=[0, 2] if case.rank == 3 else [0])
        static, varying = workers.time("native", case), workers.time("native", symbolic)
        return {"static": static, "dynamic": varying, "dynamic / static": ratio(varying, static)}

    show("Dynamic batch and frames", rows, ["static", "dynamic"], ["dynamic / static"], measure)


def scaling(workers: Workers, rows: list[Case]) -> None:
    def measure(case: Case) -> dict:
        batch, *middle, width = case.shape
        shapes = {"batch": [10 * batch, *middle, width], "width": [batch, *middle, 10 * width]}
        found = {}
        for name in ("native", "limit"):
            base = workers.time(name, case)
            for axis, shape in shapes.items():
                found[f"{axis}: {name}"] = ratio(
                    workers.time(name, replace(case, shape=shape)), 10 * base
                )
        return found

    ratios = [f"{axis}: {name}" for axis in ("batch", "width") for name in ("native", "limit")]
    show("Growth of the time per element at ten times the size", rows, [], ratios, measure)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m e2e.benchmark", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)} or all (default: listed)"
    )
    parser.add_argument("--rows", nargs="+", metavar="NAME", help="only these rows")
    parser.add_argument(
        "--without",
        nargs="+",
        default=[],
        choices=[*PEERS, "our linalg"],
        metavar="NAME",
        help="leave out these contenders",
    )
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--chart", metavar="FILE", help="draw the listed rows into this image")
    arguments = parser.parse_args()
    parts = PARTS if "all" in arguments.parts else arguments.parts or ["listed"]
    if unknown := set(parts) - set(PARTS):
        parser.error(f"there is no part {', '.join(unknown)}")
    on_gpu = arguments.device == "cuda"
    if on_gpu and not torch.cuda.is_available():
        parser.error("--device is cuda, but PyTorch finds no GPU")
    if on_gpu and not set(parts) <= {"listed", "unseen"}:
        parser.error("only the parts listed and unseen run on a GPU")

    def chosen(file: str) -> list[Case]:
        return [
            Case(**row)
            for row in read_rows(file)
            if row["name"] in (arguments.rows or [row["name"]])
        ]

    def wanted(*names: str) -> list[str]:
        return [name for name in names if name not in arguments.without]

    listed, workers = chosen("benchmark-shapes.jsonl"), Workers(arguments.device)
    everyone = (
        wanted("eager", "torch-mlir", "our linalg")
        if on_gpu
        else wanted("native", "limit", *PEERS, "our linalg")
    )
    for part in parts:
        if part == "listed":
            results = compare(workers, "The listed rows", listed, everyone)
            if arguments.chart and not on_gpu:
                from . import chart

                series = (
                    [ratio(r[name], r["limit"]) or math.nan for r in results]
                    for name in ("native", "peer")
                )
                chart.draw(arguments.chart, [case.name for case in listed], *series)
        elif part == "unseen":
            compare(workers, "The second set", chosen("benchmark-unseen.jsonl"), everyone)
        elif part in VARIANTS:
            rows = [replace(case, **VARIANTS[part]) for case in listed if not case.grad]
            # PyTorch has no 1-D channels-last format, and no quantized pooling with indices.
            rows = [
                c
                for c in rows
                if not (c.channels_last and c.rank == 1) and not (c.quantize and c.kwargs)
            ]
            compare(workers, part, rows, wanted("native", *PEERS[:-1]))
        elif part == "dynamic":
            dynamic(workers, listed)
        elif part == "scaling":
            scaling(
                workers,
                [
                    c
                    for c in listed
                    if c.name in ("s3d-branch", "avg3d-exclude-pad", "spp-13", "audio-avg1d")
                ],
            )
        else:
            print("\n### Overheads\n")
            table = Table(["what", "time"], first_width=34)
            for row in workers.run("overheads", overheads.measure, listed).items():
                table.row(*row)


if __name__ == "__main__":
    main()
