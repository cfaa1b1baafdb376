"""The GPU target, run through Vulkan. Mesa's software driver stands in for a GPU."""

import functools
import math
import os
import re
import subprocess
import sys
from random import Random

import iree.compiler
import numpy as np
import onnxruntime
import pytest
import torch
from torch import nn
from torchvision.models.video import resnet

import torch_mlir_pooling
from e2e.cases import pools as cases
from e2e.cases.pools import Case
from e2e.cases.random_pools import random_case
from e2e.cases.regions import Regions, assert_agree, awkward_boxes, images
from e2e.cases.scatters import Scatters, scattered
from e2e.machines.gpu import checks, ptx, spirv
from e2e.machines.gpu.folder import write_folder
from e2e.models.full_size import quantize
from e2e.support.backends import compile_on
from torch_mlir_pooling import CompilationError, ExecutionError, InputError, fx
from torch_mlir_pooling.backends.iree import compiler
from torch_mlir_pooling.backends.iree.compiler import FLAGS
from torch_mlir_pooling.backends.iree.machine import Machine
from torch_mlir_pooling.backends.iree.runtime import open_device
from torch_mlir_pooling.emitters.gpu import threads
from torch_mlir_pooling.ops.axes import Sliding
from torch_mlir_pooling.ops.elements import Element
from torch_mlir_pooling.ops.pooling import Max, Pooling
from torch_mlir_pooling.passes.mlir.torch_values import producer
from torch_mlir_pooling.passes.mlir.traversal import find_ops
from torch_mlir_pooling.planner.gpu.choice import GPU_KERNELS
from torch_mlir_pooling.planner.pooling import plan_lowering
from torch_mlir_pooling.planner.targets.target import IREE_GPU


@pytest.fixture(scope="module")
def driver():
    try:
        open_device("vulkan")
    except InputError as error:
        pytest.skip(str(error))


def test_every_family_and_a_random_case(driver, monkeypatch):
    files, run_compiler = [], compiler._run_compiler

    def recorded(*arguments):
        files.append(run_compiler(*arguments))
        return files[-1]

    monkeypatch.setattr(compiler, "_run_compiler", recorded)
    # The last case finds out at run time that its numbers need more than 32 bits.
    wide = Case("adaptive_avg_pool1d", [1, 1, 70001], [[50000]], dynamic=[2])
    report = cases.check_together([*checks.FAMILIES, random_case(Random(0)), wide], "vulkan")
    assert {entry.strategy for entry in report} == {*GPU_KERNELS}
    spirv.assert_defined(bytes(files[0][0]))


def test_indices_that_may_point_anywhere(driver, tmp_path):
    """NVIDIA's driver lost values when their reach was measured with negative numbers."""
    inputs = scattered(2, 20, 19)
    run = compile_on("vulkan", Scatters(), inputs)
    assert all("the indices may point anywhere" in entry.reason for entry in run.report)
    torch.testing.assert_close(run(*inputs), Scatters.expected(*inputs), rtol=0, atol=0)
    run.save(tmp_path / "model.vmfb")
    spirv.assert_defined((tmp_path / "model.vmfb").read_bytes())


def test_regions_from_a_saved_file(driver, tmp_path):
    x, boxes = images(2, 3, 9, 12), awkward_boxes(2)
    shapes = None, {0: torch.export.Dim.AUTO}
    compile_on("vulkan", Regions(), (x, boxes), shapes).save(tmp_path / "model.vmfb")
    loaded = torch_mlir_pooling.load(tmp_path / "model.vmfb")
    for some in (boxes, boxes[:0]):
        assert_agree(loaded(x, some), Regions()(x, some))
    with pytest.raises(ExecutionError, match="batch index is out of range"):
        loaded(x, boxes + 1)


def test_no_driver_can_rearrange_the_floats_that_decide_a_pixel():
    """Vulkan lets a driver fuse and reorder float ops that feed each other. Mesa does not."""
    fractional = Case("fractional_max_pool2d", [1, 1, 9, 12], [2, 4])
    arithmetic = {f"arith.{name}f" for name in ("add", "sub", "mul", "div")}

    @functools.cache
    def is_unrounded(op) -> bool:
        sources = [is_unrounded(source) for source in map(producer, op.operands) if source]
        assert not (op.name in arithmetic and any(sources)), op
        return op.name in arithmetic or (op.name == "arith.select" and any(sources))

    model = cases.Together([Regions(), cases.Forward(fractional)])
    inputs = (images(2, 1, 9, 12), awkward_boxes(2)), cases.inputs(fractional)
    module = fx.export_and_import(model, *inputs, output_type="linalg-on-tensors")
    pixels = find_ops(module.operation, lambda op: op.name == "arith.fptosi")
    assert len(pixels) > 20 and not any(map(is_unrounded, pixels))


def slim_video_resnet():
    def block(channels, features, stride):
        shortcut = nn.Conv3d(channels, features, 1, stride, bias=False)
        return resnet.BasicBlock(channels, features, resnet.Conv3DSimple, stride, shortcut)

    torch.manual_seed(0)
    stem = nn.Conv3d(3, 4, (1, 3, 3), (1, 2, 2), (0, 1, 1)), nn.BatchNorm3d(4), nn.ReLU()
    head = nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(8, 5)
    return nn.Sequential(*stem, block(4, 8, 2), *head).eval(), torch.randn(1, 3, 4, 16, 16)


def test_checked_indices_of_a_dynamic_size(driver):
    class Lookup(nn.Module):
        def forward(self, x):
            places = x.abs().long().clamp(max=2)
            return x.gather(1, places), x.scatter_add(1, places, x)

    x = torch.randn(4, 3)
    run = compile_on("vulkan", Lookup(), [x], ({0: torch.export.Dim.AUTO},))
    torch.testing.assert_close(run(x), Lookup()(x))


def test_a_chain_of_every_convolution_kernel(driver, monkeypatch):
    """With IREE's default, as in a user's own iree-compile, the tensors share one buffer."""
    flags = [flag for flag in Machine("vulkan").flags if "optimize-bindings" not in flag]
    monkeypatch.setattr(Machine, "flags", tuple(flags))
    # So that the workgroups fill several rows of a grid, as those of a huge tensor do.
    monkeypatch.setattr(threads, "_LONGEST_SIDE", 2)
    model, x = checks.Network().eval(), torch.randn(checks.Network.SHAPE)
    compiled = compile_on("vulkan", model, (x,))
    strategies = [entry.strategy for entry in compiled.report.convolutions]
    assert strategies == ["direct", "direct", "depthwise", "direct"]
    assert "pointwise" in [entry.strategy for entry in compiled.report.others]
    torch.testing.assert_close(compiled(x), model(x))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_video_resnet_in_int8(driver, tmp_path):
    (model, clip), exact, path = slim_video_resnet(), tmp_path / "a.onnx", tmp_path / "b.onnx"
    torch.onnx.export(model, (clip,), exact, input_names=["x"], dynamo=False)
    quantize(exact, path, clip.numpy())
    compiled = compile_on("vulkan", path, ())
    assert compiled.report[0].input.endswith("uint8")
    assert {entry.strategy for entry in compiled.report.convolutions} == {"direct"}
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (wanted,) = onnxruntime.InferenceSession(path, options).run(None, {"x": clip.numpy()})
    step = (wanted.max() - wanted.min()) / 255
    np.testing.assert_allclose(compiled(clip.numpy()), wanted, atol=1.5 * step)


def test_the_cuda_code_of_a_row():
    (row,) = (checks.of_row(row) for row in checks.grown_rows() if row.name == "psp-bins")
    (code,) = ptx.code_of(row.model, row.examples)
    loads = code.ptx.count("ld.global") * code.threads / math.prod(row.shapes[1])
    assert (code.kernel, code.faults) == ("stages", [])
    assert 65 * 65 / 36 <= loads <= ptx.MOST_LOADS[row.name]


def test_dynamic_unpooling_and_checked_indices_compile_for_cuda():
    class Unpool(nn.Module):
        def forward(self, x, places):
            return nn.functional.max_unpool2d(x, places, 2), x.gather(1, places)

    inputs, sizes = (
        (torch.randn(3, 5, 7, 2), torch.zeros(3, 5, 7, 2).long()),
        dict.fromkeys(range(4), torch.export.Dim.AUTO),
    )
    compiled = compile_on(
        "iree", Unpool(), inputs, (sizes, sizes), device="cuda", cuda_arch="sm_80"
    )
    assert [entry.strategy for entry in compiled.report] == ["loops"]


@pytest.mark.parametrize(("length", "fits"), [(2**20, True), (2**30, False)])
def test_a_kernel_counts_in_32_bits_only_if_its_sizes_allow(length, fits):
    pooling = Pooling(Max(), (1, 4), (Sliding(length, 2, 2),), Element.F32)
    assert plan_lowering(pooling, None, IREE_GPU, (0, 1, 2)).kernel.is_narrow is fits


def test_the_folder_passes_and_can_fail(driver, tmp_path):
    row = checks.of_row(Case("max_pool2d", [2, 4, 8, 8], [2], name="row"))
    write_folder(tmp_path, "vulkan", [], [row], repeats=2)

    def run():
        command, bare = ["sh", tmp_path / "run.sh"], {"PATH": os.defpath}
        return subprocess.run(command, env=bare, capture_output=True, text=True)

    done = run()
    assert re.fullmatch(r"row +ok +[\d.e-]+ ms\n1 passed, 0 failed on vulkan\n", done.stdout), done
    answers = np.fromfile(tmp_path / "row.1.bin", np.int32)
    answers[-1] += 1
    answers.tofile(tmp_path / "row.1.bin")
    done = run()
    assert done.returncode == 1 and "0 passed, 1 failed" in done.stdout


def linalg_for(machine, *group):
    model, inputs = cases.Together(map(cases.Forward, group)), map(cases.inputs, group)
    return fx.export_and_import(
        model, *inputs, output_type="linalg-on-tensors", pooling_target=machine.target()
    )


def test_no_pool_runs_as_one_thread():
    group = [
        Case("adaptive_avg_pool2d", [1, 1, 211, 223], [1]),
        Case("adaptive_max_pool1d", [1, 1, 10007], [1], {"return_indices": True}),
        Case("adaptive_avg_pool3d", [1, 512, 2, 7, 7], [1]),
        Case("avg_pool1d", [1, 1, 9001], [101, 1]),
        Case("max_unpool2d", [1, 1, 62, 62], [2]),
    ]
    machine = Machine("vulkan")
    flags = [*FLAGS, *machine.flags, "--compile-to=executable-configurations"]
    text = iree.compiler.compile_str(str(linalg_for(machine, *group)), extra_args=flags).decode()
    dispatches = text.split("hal.executable.export ")[1:]
    assert len(dispatches) > len(group)
    for dispatch in dispatches:
        threads = re.search(r"workgroup_size = \[(.*?)\]", dispatch)[1].split(",")
        if math.prod(map(int, threads)) == 1:
            # Only a last step may, which combines the few partial results that many threads left.
            shapes = re.findall(r"tensor<((?:\d+x)*)[fi]\d+>", dispatch)
            assert max(math.prod(map(int, s.split("x")[:-1])) for s in shapes) < 1000, dispatch


@pytest.mark.parametrize(
    ("gpu", "dtype", "name"),
    [
        ("valhall4", "float64", "float64"),
        ("adreno", "uint8", "8-bit integers"),
        ("vp_android_baseline_2022", "bfloat16", "bfloat16"),
    ],
)
def test_a_type_that_the_gpu_lacks_is_refused(gpu, dtype, name):
    pool, x = nn.MaxPool1d(3), torch.randn(2, 9).to(getattr(torch, dtype))
    with pytest.raises(CompilationError, match=f"computes in {name}, which the GPU {gpu}"):
        torch_mlir_pooling.compile(pool, x, backend="iree", device="vulkan", vulkan_target=gpu)


def test_an_unknown_gpu_is_refused():
    with pytest.raises(InputError, match="vulkan_target is 'voodoo2', but IREE has no description"):
        Machine("vulkan", vulkan_target="voodoo2")


def test_with_no_driver_the_error_says_what_to_install(tmp_path):
    script = "from torch_mlir_pooling.backends.iree.runtime import *; open_device('vulkan')"
    hidden = os.environ | dict.fromkeys(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"], str(tmp_path))
    done = subprocess.run([sys.executable, "-c", script], env=hidden, capture_output=True)
    assert re.search(rb"InputError: .*install libvulkan1.*mesa-vulkan-drivers", done.stderr)
