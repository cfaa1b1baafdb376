"""What torch-mlir cannot lower, or dies on, is an error that names the user's op."""

import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
from torch_mlir import ir

from e2e.support.torch_ir import to_linalg
from torch_mlir_pooling import CompilationError, compile
from torch_mlir_pooling.passes.mlir import child_process
from torch_mlir_pooling.passes.mlir.context import new_context
from torch_mlir_pooling.passes.mlir.stock_passes import ONNX_TO_BACKEND, run_passes


def onnx_function(body, result):
    return f"""func.func @main(%x: !torch.vtensor<[1,4],f32>) -> {result}
        attributes {{torch.onnx_meta.opset_version = 21 : si64}} {{
      %a = torch.operator "onnx.Relu"(%x)
        : (!torch.vtensor<[1,4],f32>) -> !torch.vtensor<[1,4],f32> loc("first")
      {body}
      return %y : {result} }}"""


# torch-mlir aborts where it needs PyTorch's number for this type.
ABORTS = onnx_function(
    """%c = torch.operator "onnx.Constant"() {torch.onnx.value = dense<1> : tensor<ui16>}
      : () -> !torch.vtensor<[],ui16>
    %s = torch.operator "onnx.Constant"() {torch.onnx.value = dense<1.0> : tensor<f32>}
      : () -> !torch.vtensor<[],f32>
    %q = torch.operator "onnx.QuantizeLinear"(%a, %s, %c) : (!torch.vtensor<[1,4],f32>,
      !torch.vtensor<[],f32>, !torch.vtensor<[],ui16>) -> !torch.vtensor<[1,4],ui16> loc("second")
    %y = torch.operator "onnx.Identity"(%q)
      : (!torch.vtensor<[1,4],ui16>) -> !torch.vtensor<[1,4],ui16> loc("third")""",
    "!torch.vtensor<[1,4],ui16>",
)
HANGS = onnx_function(
    """%p = torch.operator "onnx.Constant"()
      {torch.onnx.value = dense<[0, 1, 0, 1]> : tensor<4xsi64>} : () -> !torch.vtensor<[4],si64>
    %y = torch.operator "onnx.Pad"(%a, %p) {torch.onnx.mode = "wrap"}
      : (!torch.vtensor<[1,4],f32>, !torch.vtensor<[4],si64>) -> !torch.vtensor<[1,6],f32>""",
    "!torch.vtensor<[1,6],f32>",
)


def message_of(text):
    with pytest.raises(CompilationError) as caught:
        to_linalg(ir.Module.parse(text, new_context()), ONNX_TO_BACKEND)
    return str(caught.value)


def test_a_crash_names_its_node():
    first, second = message_of(ABORTS).splitlines()
    assert "crashed" in first
    assert second.startswith("second: error: 'onnx.QuantizeLinear' op")


def test_a_pattern_that_complains_for_ever_is_stopped(monkeypatch):
    monkeypatch.setattr(child_process, "_MOST_LOG_BYTES", 100_000)
    body = """%d = torch.constant.int 0
    %s = torch.aten.sum %a, %n : !torch.vtensor<[1,4],f32>, !torch.none -> !torch.vtensor<[],f32>
    %f = torch.constant.bool false
    %y = torch.aten._softmax %s, %d, %f
      : !torch.vtensor<[],f32>, !torch.int, !torch.bool -> !torch.vtensor<[],f32> loc("soft")"""
    text = onnx_function(f"%n = torch.constant.none\n{body}", "!torch.vtensor<[],f32>")
    assert message_of(text).splitlines()[1].startswith("soft: error: 'torch.aten._softmax' op")


def test_a_crash_is_survived_in_threads_and_in_a_daemon():
    with ThreadPoolExecutor(2) as threads:
        assert all("crashed" in text for text in threads.map(message_of, [ABORTS] * 2))
    with multiprocessing.get_context("fork").Pool(1) as daemons:
        assert "crashed" in daemons.apply(message_of, [ABORTS])


def test_a_hang_is_stopped_and_leaves_the_module_as_it_was(monkeypatch):
    monkeypatch.setattr(child_process, "_SECONDS", 1)
    module = ir.Module.parse(HANGS, new_context())
    before = str(module)
    with pytest.raises(CompilationError, match="endless loop"):
        run_passes(module, ONNX_TO_BACKEND, "the test")
    assert str(module) == before


def wait_for(condition):
    deadline = time.monotonic() + 15
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


def test_the_child_dies_with_its_parent():
    script = f"""from torch_mlir import ir
from torch_mlir_pooling.passes.mlir import context, stock_passes
module = ir.Module.parse({HANGS!r}, context.new_context())
stock_passes.run_passes(module, {ONNX_TO_BACKEND!r}, "lowering")"""

    def state_and_parent(process):
        try:
            return (process / "stat").read_text().rpartition(")")[2].split()[:2]
        except OSError:
            return "Z", None

    def drivers():
        children = (
            p for p in Path("/proc").glob("[0-9]*") if state_and_parent(p)[1] == str(parent.pid)
        )
        return [p for p in children if "torch-mlir-opt" in (p / "comm").read_text()]

    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        (child,) = wait_for(drivers)
        time.sleep(0.2)
        parent.kill()
    wait_for(lambda: state_and_parent(child)[0] == "Z")


class Head(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("function", "op"),
    [
        (lambda x: torch.special.zeta(x, x + 1), "special_zeta"),
        (lambda x: torch.kthvalue(x, 2, 1)[0].median(0)[0], "median.dim"),
        (lambda x: torch.linalg.eigvalsh(x), "linalg_eigvalsh"),
    ],
)
def test_a_refusal_names_the_op_its_layer_and_its_line(function, op):
    model = torch.nn.Sequential(torch.nn.ReLU(), Head(function))
    with pytest.raises(CompilationError) as caught:
        compile(model, torch.rand(3, 3), backend="refbackend")
    place = f"{os.path.basename(__file__)}:{Head.forward.__code__.co_firstlineno + 1}:0 (1)"
    assert f"{place}: error: 'torch.aten.{op}' op" in str(caught.value)
    assert len(str(caught.value)) < 700 and "constant" not in str(caught.value)
