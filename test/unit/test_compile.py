"""`compile` as its callers see it."""

import gc
import platform
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from small_models import Model, assert_same_call, compiled_and_eager, every_backend
from torch import nn
from torch.export import Dim
from torch.nn import functional

import torch_mlir_pooling
from e2e.cases import pools as cases
from e2e.cases.pools import Case
from e2e.support.torch_ir import to_linalg
from torch_mlir_pooling import ExecutionError, InputError, UnsupportedPoolingError, compile
from torch_mlir_pooling.backends.iree.compiler import compile_module
from torch_mlir_pooling.backends.iree.machine import Machine
from torch_mlir_pooling.passes.mlir import stock_passes as pipeline
from torch_mlir_pooling.planner.kernels.choice import KERNELS


class Structured(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv3d(2, 3, 3, stride=2)
        self.register_buffer("shift", torch.randn(3, 1, 1, 1), persistent=False)

    def forward(self, pair, size, *, scale):
        # At four frames the convolution has one output and input left over, which IREE rejects.
        pooled = functional.avg_pool3d(self.conv(pair[0]) + self.shift, (1, size, size))
        return {
            "pooled": pooled * scale,
            "flat": functional.max_pool3d(pair[1], 2).view(-1),
            "size": size,
        }


@every_backend
def test_an_exported_program_keeps_its_calling_convention(backend):
    model, pair, scale = (
        Structured(),
        (torch.randn(1, 2, 4, 9, 9), torch.randn(1, 2, 4, 4, 4)),
        torch.randn(()),
    )
    program = torch.export.export(model, (pair, 2), {"scale": scale})
    compiled = compile(program, backend=backend)
    assert len(compiled.report) == 2
    torch.testing.assert_close(compiled(pair, 2, scale=scale), model(pair, 2, scale=scale))
    torch.testing.assert_close(program.module()(pair, 2, scale=scale), model(pair, 2, scale=scale))
    with pytest.raises(InputError, match="size is 3, but was compiled as 2"):
        compiled(pair, 3, scale=scale)
    with pytest.raises(InputError, match="arranged as the examples"):
        compiled(pair, 2)


def resident_bytes():
    gc.collect()
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096


@every_backend
def test_a_compiled_callable(backend):
    pool = nn.MaxPool2d(3, 2)
    compiled = compile(
        pool, torch.randn(2, 3, 8, 8), backend=backend, dynamic_shapes=({2: Dim.AUTO, 3: Dim.AUTO},)
    )
    assert len(compiled.report) == 1
    big = torch.randn(4, 3, 20, 20, requires_grad=True)
    for view in (
        big[::2],
        big[:2].transpose(2, 3),
        big[1:3, :, 1::2],
        big[:1].expand(2, -1, -1, -1),
    ):
        assert torch.equal(compiled(view), pool(view))

    for bad, message in (
        (torch.randn(3, 3, 8, 8), r"shape \[3, 3, 8, 8\].*dimension 0 must be 2"),
        (torch.randn(2, 3, 8), r"shape \[2, 3, 8\]"),
        (torch.randn(2, 3, 8, 8).double(), "dtype torch.float64, but must have torch.float32"),
        (torch.empty(2, 3, 8, 8, device="meta"), "on meta"),
        ([1.0], "is a list"),
    ):
        with pytest.raises(InputError, match=message):
            compiled(bad)
    assert compiled(torch.randn(2, 3, 3, 3)).shape == (2, 3, 1, 1)
    # Export knows that this window needs three rows.
    with pytest.raises(InputError, match="dimension 2 must be at least 3"):
        compiled(torch.randn(2, 3, 2, 8))

    inputs = [torch.randn(2, 3, 90 + n, 120) for n in range(40)]
    with ThreadPoolExecutor(4) as threads:
        assert all(map(torch.equal, threads.map(compiled, inputs), map(pool, inputs)))

    x = torch.randn(2, 3, 24, 24)
    for calls in (500, 10_000):
        before = resident_bytes()
        for _ in range(calls):
            compiled(x)
    assert resident_bytes() - before < 4 * 2**20


@every_backend
def test_an_index_out_of_range_raises(backend):
    values, indices = torch.randn(1, 1, 2, 2), torch.tensor([[[[0, 3], [9, 15]]]])
    compiled = compile(nn.MaxUnpool2d(2), values, indices, backend=backend)
    for stray in (16, -1, 2**62):
        with pytest.raises(ExecutionError, match=r"max_unpool2d.*out of range.*less than 16"):
            compiled(values, indices.where(indices != 9, stray))
    assert torch.equal(compiled(values, indices), functional.max_unpool2d(values, indices, 2))


@every_backend
def test_an_input_smaller_than_the_window_raises(backend):
    x = torch.randn(2, 3, 8)
    compiled = compile(nn.AvgPool1d(2), x, backend=backend, dynamic_shapes=({2: Dim.AUTO},))
    with pytest.raises(ExecutionError, match=r"avg_pool1d.*smaller than the window"):
        compiled(torch.randn(2, 3, 1))
    torch.testing.assert_close(compiled(x), functional.avg_pool1d(x, 2))


def test_the_refbackend_returns_a_slice_of_dynamic_size():
    model = Model(lambda self, x: functional.max_pool1d(x, 2)[..., : x.shape[2] // 4])
    x = torch.randn(2, 3, 16)
    compiled, eager = compiled_and_eager(
        model, x, backend="refbackend", dynamic_shapes=({2: Dim.AUTO},)
    )
    assert_same_call(compiled, eager, x)


class ToSize(nn.Module):
    def forward(self, x, like):
        return functional.adaptive_avg_pool2d(x, like.shape)


@every_backend
def test_an_output_size_from_another_tensor(backend):
    x = torch.randn(2, 3, 12, 30)
    compiled = compile(
        ToSize(), x, torch.empty(5, 7), backend=backend, dynamic_shapes=(None, (Dim.AUTO,) * 2)
    )
    assert len(compiled.report) == 1
    for like in (torch.empty(3, 4), torch.empty(20, 2)):
        torch.testing.assert_close(compiled(x, like), ToSize()(x, like))


class BetweenPermutes(nn.Module):
    def forward(self, x):
        once = functional.max_pool2d(x.permute(0, 3, 1, 2), 3, 2, 1)
        values, indices = functional.max_pool2d(once.transpose(2, 3), (2, 1), return_indices=True)
        return values.permute(0, 2, 3, 1), indices


@pytest.mark.parametrize("backend", ["refbackend", "iree"])
def test_folded_permutes(backend):
    x = torch.randn(2, 9, 12, 5)
    compiled = compile(
        BetweenPermutes(), x, backend=backend, dynamic_shapes=({0: Dim.AUTO, 2: Dim.AUTO},)
    )
    assert [len(entry.fused) for entry in compiled.report] == [2, 1]
    torch.testing.assert_close(compiled(x), BetweenPermutes()(x), rtol=0, atol=0)


@every_backend
def test_an_op_that_we_cannot_lower_is_not_left_to_another(backend):
    with pytest.raises(UnsupportedPoolingError, match=r"adaptive_avg_pool2d.*complex"):
        compile(
            nn.AdaptiveAvgPool2d(1), torch.randn(1, 1, 4, 4, dtype=torch.complex64), backend=backend
        )


def test_bad_options():
    model, x = nn.MaxPool1d(2), torch.randn(1, 1, 4)
    for options, message in (
        ({"backend": "tvm"}, "backend is 'tvm'"),
        ({"device": "cuda"}, "only backend=.iree"),
        ({"strategy": "window"}, "strategy is 'window'.*scalar"),
    ):
        with pytest.raises(InputError, match=message):
            compile(model, x, **options)
    with pytest.raises(InputError, match="model is a function"):
        compile(lambda x: x, x)


def test_a_missing_extra_says_what_to_install():
    script = """
import sys
sys.modules.update(dict.fromkeys(["torch", "onnx", "iree"]))
import torch_mlir_pooling as pooling
attempts = [lambda: pooling.fx, lambda: pooling.onnx, lambda: pooling.compile(0, backend="iree")]
for attempt in attempts:
    try:
        attempt()
    except pooling.MissingExtraError as error:
        print(str(error).split()[-1])
"""
    printed = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert printed.stdout.split() == [
        f"'torch-mlir-pooling[{name}]'" for name in ("torch", "onnx", "iree")
    ]


EVERY_FAMILY = [
    Case("avg_pool3d", [1, 4, 6, 8, 8], [3, 2, 1], dtype="float16"),
    Case("avg_pool3d", [2, 4, 6, 8, 8], [3, 2, 1], grad=True, dynamic=[0, 2]),
    Case("max_pool2d", [1, 4, 20, 20], [13, 1, 6]),
    Case("max_pool2d", [1, 4, 9, 9], [3, 2, 1], grad=True),
    Case("max_pool1d", [1, 4, 300], [100, 7], dtype="int8", quantize=[0.1, 0, 0.2, 3]),
    Case("adaptive_avg_pool3d", [1, 8, 2, 7, 7], [1]),
    Case("adaptive_avg_pool2d", [1, 4, 13, 13], [[4, 6]], grad=True),
    Case("adaptive_max_pool2d", [1, 4, 13, 13], [[4, 6]], grad=True),
    Case("fractional_max_pool2d", [1, 4, 13, 13], [2, 5], grad=True),
    Case("max_unpool2d", [1, 4, 8, 8], [2]),
    Case("lp_pool2d", [1, 4, 8, 8], [2.0, 2]),
]


def test_every_family_compiles_for_cuda():
    tensors = tuple(map(cases.inputs, EVERY_FAMILY))
    module = torch_mlir_pooling.fx.export_and_import(
        cases.Together(map(cases.module, EVERY_FAMILY, tensors)), *tensors
    )
    assert len(torch_mlir_pooling.lower_pooling(module, strict=True, target="gpu")) >= len(
        EVERY_FAMILY
    )
    to_linalg(module, pipeline.FX_TO_BACKEND)
    assert b"cuda-nvptx-fb" in compile_module(module, Machine("cuda")).flatbuffer


def test_the_cuda_device_runs_or_says_that_it_is_missing():
    if torch.cuda.is_available():
        cases.check_together(EVERY_FAMILY, "iree", device="cuda")
    else:
        with pytest.raises(InputError, match="needs an NVIDIA GPU"):
            cases.check_together(EVERY_FAMILY[:1], "iree", device="cuda")


def test_a_model_for_another_machine_is_saved_but_not_called(tmp_path):
    triple = "x86_64-linux-gnu" if platform.machine() == "aarch64" else "aarch64-linux-gnu"
    model, x = nn.MaxPool2d(2), torch.randn(1, 2, 8, 8)
    compiled = compile(model, x, backend="iree", triple=triple)
    compiled.save(tmp_path / "model.vmfb")
    assert triple.partition("-")[0].encode() in (tmp_path / "model.vmfb").read_bytes()
    with pytest.raises(InputError, match=triple.partition("-")[0]):
        compiled(x)
    for option in ("triple", "cpu", "cuda_arch"):
        with pytest.raises(InputError, match=f"{option} is 'x', but only backend=.iree"):
            compile(model, x, **{option: "x"})


def test_iree_gets_kernels_unless_linalg_is_forced():
    model, x = nn.MaxPool2d(3, 2), torch.randn(1, 16, 32, 32)
    for forced, expected in ((None, KERNELS), ("scalar", ["scalar"]), ("window", ["window"])):
        compiled = compile(model, x, backend="iree", strategy=forced)
        assert compiled.report[0].strategy in expected
        assert torch.equal(compiled(x), model(x))


def test_the_ir_of_each_stage_can_be_dumped(tmp_path, monkeypatch):
    monkeypatch.setenv("TORCH_MLIR_POOLING_DUMP", str(tmp_path / "ir"))
    compile(nn.MaxPool2d(2), torch.randn(1, 2, 8, 8), backend="refbackend")
    imported, pooled, _, last = (path.read_text() for path in sorted(tmp_path.glob("ir/*.mlir")))
    assert "torch.aten.max_pool2d" in imported
    assert "torch.aten.max_pool2d" not in pooled and "torch_c." in pooled
    assert "linalg.generic" in last and "torch" not in last


def test_the_examples_in_the_manual():
    page = (Path(__file__).parents[2] / "docs/compile.md").read_text()
    examples, namespace = re.findall(r"(?ms)^```python\n(.*?)^```", page), {}
    assert examples
    for example in examples:
        exec(example, namespace)


def test_compiled_code_shows_in_the_profiler():
    x = torch.randn(1, 2, 8, 8)
    compiled = compile(nn.MaxPool2d(2), x, backend="refbackend")
    with torch.profiler.profile() as profile:
        compiled(x)
    assert "torch_mlir_pooling::refbackend" in {event.name for event in profile.events()}
