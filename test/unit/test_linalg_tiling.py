"""The default IR still equals eager once upstream transform ops have tiled and fused it."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch

from e2e.support.torch_ir import call_text, parse, to_linalg
from torch_mlir_pooling import lower_pooling
from torch_mlir_pooling.backends import refbackend
from torch_mlir_pooling.passes.mlir import stock_passes as pipeline

SCHEDULES = Path(__file__).parents[1] / "lit" / "Inputs" / "schedules.mlir"

# A shape, an op and its arguments, by the strategy that the default picks. No result is a multiple
# of the tile, so there are partial tiles.
POOLS = {
    "window": ([1, 2, 9, 8, 14], "avg_pool3d", [3], [2], [1], True, False, None),
    "shifts": ([1, 4, 9, 16, 20], "max_pool3d", [2, 1, 3], [1], [1, 0, 1], [1], False),
    "separable": ([1, 8, 9, 16, 26], "avg_pool3d", [2, 2, 3], [2, 1, 2], [1], True, False, None),
}


def after_a_relu(x, op, *arguments):
    """The op applied to the relu of `x`, with the result's type filled in."""
    wanted = getattr(torch.ops.aten, op)(x.relu(), *arguments)
    source, result = (f"!torch.vtensor<{list(t.shape)},f32>" for t in (x, wanted))
    text = call_text(op, x, *arguments).replace("(!torch.vtensor)", f"({result})")
    text = text.replace(": !torch.vtensor\n", f": {result}\n").replace("(%t0,", "(%relu,")
    relu = f"%relu = torch.aten.relu %t0 : {source} -> {source}\n"
    return parse(text.replace("%r0 =", f"{relu}%r0 =")), wanted


@pytest.mark.parametrize("schedule", ["tile", "tile_and_fuse"])
@pytest.mark.parametrize("strategy", POOLS)
def test_tiled_ir_is_still_right(strategy, schedule):
    shape, *call = POOLS[strategy]
    x = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    module, wanted = after_a_relu(x, *call)
    assert [entry.strategy for entry in lower_pooling(module)] == [strategy]
    to_linalg(module, pipeline.FX_TO_BACKEND)
    assert "scf.for" not in str(module)

    passes = (
        f"transform-preload-library{{transform-library-paths={SCHEDULES}}},"
        f"transform-interpreter{{entry-point={schedule}}},canonicalize"
    )
    pipeline.run_passes(module, passes, schedule)
    before_the_loops, loop, _ = str(module).partition("scf.for")
    assert loop
    # Upstream fuses nothing through a slice with a stride, as the first stage of `separable` has.
    assert "linalg.generic" not in before_the_loops or strategy == "separable"

    (found,) = refbackend.compile_module(module)([x.numpy()])
    torch.testing.assert_close(torch.from_numpy(found.view(np.float32)), wanted)


def test_the_schedule_in_the_manual_is_the_tested_one():
    page = (Path(__file__).parents[2] / "docs" / "linalg.md").read_text()
    (shown,) = re.findall(r"(?s)```mlir\n(.*?)```", page)
    for line in shown.splitlines():
        assert line.removesuffix("...") in SCHEDULES.read_text()
