"""Run the models with pooling that the `onnx` package ships as test data.

These are the cases that PyTorch exported, and nine image classifiers whose weights are constants.
Each comes with the outputs that it must give.
"""

import argparse
import math
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

import torch_mlir_pooling
from torch_mlir_pooling.importers.onnx.graphs import is_our_pooling
from torch_mlir_pooling.importers.onnx.shapes import declared_shape
from torch_mlir_pooling.onnx import import_and_lower

# A model, its input files and its output files.
Case = tuple[Path, list[Path], list[Path]]


def exported_cases(data: Path) -> Iterator[Case]:
    for path in sorted(data.glob("pytorch-*/*/model.onnx")):
        if any(map(is_our_pooling, onnx.load(path).graph.node)):
            files = path.parent / "test_data_set_0"
            yield path, sorted(files.glob("input_*.pb")), sorted(files.glob("output_*.pb"))


def light_cases(data: Path) -> Iterator[Case]:
    for path in sorted(data.glob("light/*.onnx")):
        yield path, [], [path.with_name(f"{path.stem}_output_0.pb")]


def _array(path: Path) -> np.ndarray:
    return numpy_helper.to_array(onnx.load_tensor(path))


def _ramps(graph: onnx.GraphProto) -> list[np.ndarray]:
    """The inputs that the light models' outputs were made from."""
    weights = {tensor.name for tensor in graph.initializer}
    shapes = [declared_shape(info) for info in graph.input if info.name not in weights]
    return [np.linspace(0, 1, math.prod(s), False, dtype=np.float32).reshape(s) for s in shapes]


def check(case: Case, backend: str | None) -> str:
    """Run a case, or with no backend only lower it. Raises if it fails."""
    path, inputs, outputs = case
    graph = onnx.load(path).graph
    pools = sum(map(is_our_pooling, graph.node))
    if backend is None:
        assert "torch.operator" not in str(import_and_lower(path))
        return f"lowered, {pools} pools"
    compiled = torch_mlir_pooling.compile(path, backend=backend)
    assert len(compiled.report) == pools
    found = compiled(*(map(_array, inputs) if inputs else _ramps(graph)))
    for ours, file in zip(found if isinstance(found, tuple) else [found], outputs, strict=True):
        np.testing.assert_allclose(ours, _array(file), rtol=2e-3, atol=1e-7)
    return f"agrees, {pools} pools"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m e2e.onnx_conformance", description=__doc__)
    parser.add_argument("--backend", choices=("refbackend", "iree"), default="iree")
    parser.add_argument("--lower-only", action="store_true", help="compile and run nothing")
    parser.add_argument("--only", default="", help="take the cases whose path holds this text")
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(onnx.__file__).parent / "backend" / "test" / "data",
        help="onnx/backend/test/data of some release; 1.19 has the exported cases, and 1.24 not",
    )
    arguments = parser.parse_args()
    failures = 0
    for title, find in (("exported from PyTorch", exported_cases), ("light", light_cases)):
        cases = [case for case in find(arguments.data) if arguments.only in str(case[0])]
        passed = 0
        for case in cases:
            start = time.perf_counter()
            try:
                outcome = check(case, None if arguments.lower_only else arguments.backend)
                passed += 1
            except (AssertionError, torch_mlir_pooling.PoolingError) as error:
                outcome = f"FAILED: {error}"
            name = case[0].relative_to(arguments.data)
            print(f"{name}: {outcome} ({time.perf_counter() - start:.1f} s)", flush=True)
        print(f"{title}: {passed} of {len(cases)} passed")
        failures += len(cases) - passed
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
