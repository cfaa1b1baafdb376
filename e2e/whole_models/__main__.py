"""Time whole models on IREE beside eager, ONNX Runtime, OpenVINO and stock torch-mlir."""

import argparse
import json
import secrets
import statistics
import tempfile
from pathlib import Path

from ..benchmark.machine import describe
from ..tables import Table
from .measuring import compile_file, measure
from .networks import LISTED, Files, draw
from .runtimes import RUNTIMES


def main() -> None:
    parser = argparse.ArgumentParser("python -m e2e.whole_models", description=__doc__)
    parser.add_argument("rows", nargs="*", default=LISTED, help="NAME, or NAME:int8")
    parser.add_argument("--draw", type=int, default=8, help="more models from torchvision and timm")
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6), help="for the draw")
    parser.add_argument("--without", nargs="+", default=[], choices=list(RUNTIMES)[1:])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the ONNX files")
    parser.add_argument("--json", type=Path, help="a file for the figures")
    given = parser.parse_args()
    columns = [column for column in RUNTIMES if column not in given.without]
    sets = {"listed": given.rows, "drawn": draw(given.seed, given.draw)}
    print(f"{describe('cpu')}, seed {given.seed}. Times are in milliseconds.\n")
    table = Table(["model", *columns, "ours / fastest", "compile, s", "MB", "ONNX, MB"], 28)
    results = {"machine": describe("cpu"), "seed": given.seed}
    with tempfile.TemporaryDirectory() as scratch:
        (folder := given.keep or Path(scratch)).mkdir(parents=True, exist_ok=True)
        for name, rows in sets.items():
            results[name] = {
                row: _row(Files(folder, row), columns, given.rounds, table) for row in rows
            }
    for name in filter(sets.get, sets):
        ratios = [row["ratio"] for row in results[name].values()]
        mean = statistics.geometric_mean(ratios)
        print(f"\n{name}: {mean:.2f} times the fastest peer's time, and at worst {max(ratios):.2f}")
    if given.json:
        given.json.write_text(json.dumps(results, indent=1) + "\n")


def _row(files: Files, columns, rounds: int, table: Table) -> dict:
    files.make()
    _, seconds = compile_file(files)
    cells = measure(files, columns, rounds)
    times = {column: cell["milliseconds"] for column, cell in cells.items()}
    ratio = times["ours"] / min(time for column, time in times.items() if column != "ours")
    sizes = [round(files.path(suffix).stat().st_size / 1e6, 1) for suffix in (".vmfb", ".onnx")]
    shown = (f"{times[column]:.1f}" if column in times else "" for column in columns)
    table.row(files.row, *shown, f"{ratio:.2f}", f"{seconds:.0f}", *sizes)
    return {
        "cells": cells,
        "ratio": round(ratio, 3),
        "compile seconds": round(seconds),
        "MB": sizes,
    }


if __name__ == "__main__":
    main()
