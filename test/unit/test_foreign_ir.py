"""The pass on IR as other tools write it."""

import subprocess
import sys

import iree.compiler
import iree.runtime
import numpy as np
import pytest
import torch
from iree.compiler.tools.binaries import find_tool
from torch.nn import functional
from torch_mlir import ir

from e2e.support.torch_ir import parse, to_linalg
from torch_mlir_pooling import InputError, UnsupportedPoolingError, lower_pooling
from torch_mlir_pooling.backends import refbackend
from torch_mlir_pooling.drivers.iree_dialects import in_generic_form
from torch_mlir_pooling.passes.mlir.context import new_context
from torch_mlir_pooling.passes.mlir.stock_passes import BACKEND_TO_LINALG, FX_TO_BACKEND, run_passes
from torch_mlir_pooling.passes.pooling import torchscript

PRELUDE = """
!i = !torch.int
!l = !torch.list<int>
!b = !torch.bool
!t = !torch.vtensor<[1,2,4,4],f32>
"""
CONSTANTS = """
  %none = torch.constant.none
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %zero = torch.constant.int 0
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %three = torch.constant.int 3
  %empty = torch.prim.ListConstruct : () -> !l
  %zeros = torch.prim.ListConstruct %zero : (!i) -> !l
  %ones = torch.prim.ListConstruct %one : (!i) -> !l
  %twos = torch.prim.ListConstruct %two : (!i) -> !l
  %threes = torch.prim.ListConstruct %three, %three : (!i, !i) -> !l
"""
X = torch.arange(32.0).view(1, 2, 4, 4).sin()


def function(body, arguments="%x: !t", result="!t"):
    head = f"func.func @main({arguments}) -> {result}"
    return f"{PRELUDE}{head} {{{CONSTANTS}{body}\n  return %y : {result}\n}}"


def dilate(source="%x", result="%y"):
    """A max pool that keeps the shape."""
    return f"""{result} = torch.aten.max_pool2d {source}, %threes, %ones, %ones, %ones, %false \
        : !t, !l, !l, !l, !l, !b -> !t"""


def run(module, *inputs):
    (found,) = refbackend.compile_module(module)([np.asarray(x) for x in inputs])
    return torch.from_numpy(found.view(np.float32))


@pytest.mark.parametrize("op", ["avg_pool1d", "max_pool1d"])
@pytest.mark.parametrize("stride", ["%empty", "%kernel"])
def test_a_kernel_from_a_run_time_size(op, stride):
    dynamic = "!torch.vtensor<[2,4,?],f32>"
    rest = "%false, %true : {}, !l, !l, !l, !b, !b"
    if op == "max_pool1d":
        rest = "%ones, %false : {}, !l, !l, !l, !l, !b"
    body = f"""
        %length = torch.aten.size.int %x, %two : {dynamic}, !i -> !i
        %kernel = torch.prim.ListConstruct %length : (!i) -> !l
        %y = torch.aten.{op} %x, %kernel, {stride}, %zeros, {rest.format(dynamic)} -> {dynamic}"""
    module, x = parse(function(body, f"%x: {dynamic}", dynamic)), X.view(2, 4, 4)
    assert len(lower_pooling(module, strict=True)) == 1
    to_linalg(module, FX_TO_BACKEND)
    torch.testing.assert_close(run(module, x), getattr(functional, op)(x, 4))


def test_a_kernel_from_the_size_of_a_mask():
    mask, result = "!torch.vtensor<[?],i1>", "!torch.vtensor<[1,2,?,?],f32>"
    body = f"""
        %length = torch.aten.size.int %mask, %zero : {mask}, !i -> !i
        %kernel = torch.prim.ListConstruct %length : (!i) -> !l
        %y = torch.aten.max_pool2d %x, %kernel, %empty, %zeros, %ones, %false
            : !t, !l, !l, !l, !l, !b -> {result}"""
    module = parse(function(body, f"%x: !t, %mask: {mask}", result))
    assert len(lower_pooling(module, strict=True)) == 1
    to_linalg(module, FX_TO_BACKEND)
    torch.testing.assert_close(run(module, X, [True, False]), functional.max_pool2d(X, 2))


def test_torchscript_reaches_the_pass_with_its_pooling_whole():
    """torch-mlir alone garbles the empty stride, and decomposes the adaptive pool wrongly."""
    body = """
        %written = torch.copy.to_tensor %x : !torch.tensor<[1,2,4,4],f32>
        %any = torch.tensor_static_info_cast %written
            : !torch.tensor<[1,2,4,4],f32> to !torch.tensor
        %halved = torch.aten.max_pool2d %any, %twos, %empty, %zeros, %ones, %false
            : !torch.tensor, !l, !l, !l, !l, !b -> !torch.tensor
        %grown = torch.aten.adaptive_avg_pool2d %halved, %threes
            : !torch.tensor, !l -> !torch.tensor
        %y = torch.copy.to_vtensor %grown : !torch.vtensor"""
    module, name = parse(function(body, result="!torch.vtensor")), "torch-lower-to-backend-contract"
    torchscript.write_out_lists(module.operation)
    run_passes(module, f"{name}{{{torchscript.CONTRACT_PASSES[name]}}}", "the TorchScript route")
    assert len(lower_pooling(module, strict=True)) == 2
    run_passes(module, BACKEND_TO_LINALG, "the rest")
    wanted = functional.adaptive_avg_pool2d(functional.max_pool2d(X, 2), 3)
    torch.testing.assert_close(run(module, X), wanted)


TURBINE = f"""{PRELUDE}
module @module {{
util.global private @__auto.shift = dense<2.0> : tensor<1x2x4x4xf32>
util.global private mutable @state = dense<0.0> : tensor<1x2x4x4xf32>
func.func @main(%x: !t) -> !t attributes {{torch.assume_strict_symbolic_shapes}} {{
  {CONSTANTS}
  %__auto.shift = util.global.load @__auto.shift : tensor<1x2x4x4xf32>
  %shift = torch_c.from_builtin_tensor %__auto.shift : tensor<1x2x4x4xf32> -> !t
  %state = util.global.load @state : tensor<1x2x4x4xf32>
  %last = torch_c.from_builtin_tensor %state : tensor<1x2x4x4xf32> -> !t
  %shifted = torch.aten.add.Tensor %x, %shift, %one : !t, !t, !i -> !t
  %sum = torch.aten.add.Tensor %shifted, %last, %one : !t, !t, !i -> !t
  {dilate("%sum")}
  %next = torch_c.to_builtin_tensor %y : !t -> tensor<1x2x4x4xf32>
  util.global.store %next, @state : tensor<1x2x4x4xf32>
  return %y : !t
}}
}}""".encode()


def parse_with_globals(data):
    context = new_context()
    context.allow_unregistered_dialects = True
    return ir.Module.parse(in_generic_form(data, "turbine.mlir"), context)


def test_a_module_with_irees_globals():
    module = parse_with_globals(TURBINE)
    (entry,) = lower_pooling(module, strict=True)
    line = TURBINE[: TURBINE.index(b"max_pool2d")].count(b"\n") + 1
    assert entry.location.startswith(f"turbine.mlir:{line}:")
    flags = ["--iree-llvmcpu-target-cpu=generic"]
    binary = iree.compiler.compile_str(str(module), target_backends=["llvm-cpu"], extra_args=flags)
    main, state = iree.runtime.load_vm_flatbuffer(binary, driver="local-sync").main, 0
    for _ in range(2):
        state = functional.max_pool2d(X + 2 + state, 3, 1, 1)
        np.testing.assert_array_equal(main(X.numpy()).to_host(), state)


def test_irees_globals_in_bytecode_and_in_error():
    command = [find_tool("iree-opt"), "--emit-bytecode"]
    external = TURBINE.replace(b"dense<2.0>", b'#flow.parameter.named<"model"::"shift">')
    bytecode = subprocess.run(command, input=external, capture_output=True, check=True).stdout
    assert len(lower_pooling(parse_with_globals(bytecode))) == 1
    with pytest.raises(InputError, match=r"turbine\.mlir:8:\d+: error"):
        parse_with_globals(TURBINE.replace(b"@__auto.shift = dense", b"shift = dense"))


@pytest.mark.parametrize(
    ("location", "text"),
    [
        (r'"caf\E9.py":1:2', "caf\ufffd.py:1:2"),
        (r'"na\"me\E9"', 'na"me\ufffd'),
        ('"features.3.pool"("café/model.py":31:0)', "café/model.py:31:0 (features.3.pool)"),
        ('callsite("pool"("a.py":1:2) at "b.py":3:4)', "a.py:1:2 (pool)"),
        ('fused["pool", "a.py":1:2, "b.py":3:4]', "a.py:1:2 (pool)"),
        ("unknown", "<unknown>"),
    ],
)
def test_locations(location, text):
    (entry,) = lower_pooling(parse(function(f"{dilate()} loc({location})")))
    assert entry.location == text


def transposes(count, source, prefix):
    """A chain from `source` to `%{prefix}{count}`."""
    sources = [source, *(f"%{prefix}{n}" for n in range(1, count))]
    return "".join(
        f"%{prefix}{n} = torch.aten.transpose.int {value}, %two, %three : !t, !i, !i -> !t\n"
        for n, value in enumerate(sources, 1)
    )


def test_a_long_chain_of_transposes_is_folded():
    body = transposes(1201, "%x", "a") + dilate("%a1201", "%p") + transposes(1200, "%p", "b")
    module = parse(function(body.replace("%b1200", "%y")))
    assert len(lower_pooling(module)[0].fused) == 2401 and "transpose" not in str(module)
    to_linalg(module, FX_TO_BACKEND)
    torch.testing.assert_close(run(module, X), functional.max_pool2d(X.mT, 3, 1, 1))


def pool_on_each_link(count):
    pools = "\n".join(dilate(f"%a{n}", f"%p{n}") for n in range(1, count))
    return transposes(count, "%x", "a") + pools + dilate(f"%a{count}")


def remarks(count):
    left = 'torch.operator "onnx.NhwcMaxPool"(%x) : (!t) -> !t\n'
    return "".join(f"%p{n} = {left}" for n in range(count)) + f"%y = {left}"


@pytest.mark.parametrize("body", [pool_on_each_link, remarks])
def test_the_work_grows_no_faster_than_the_module(body):
    def python_calls(count):
        module, calls = parse(function(body(count))), []
        sys.setprofile(lambda *event: calls.append(None))
        report = lower_pooling(module)
        sys.setprofile(None)
        assert len(report.entries) >= count
        return len(calls)

    assert python_calls(80) < 11 * python_calls(8)


LEFT = {
    "linalg.pooling_nwc_sum": """
        %y = linalg.pooling_nwc_sum ins(%x, %w : tensor<1x4x1xf32>, tensor<1xf32>)
            outs(%x : tensor<1x4x1xf32>) -> tensor<1x4x1xf32>""",
    "tosa.max_pool2d": """
        %y = tosa.max_pool2d %image {kernel = array<i64: 1, 1>, stride = array<i64: 1, 1>,
            pad = array<i64: 0, 0, 0, 0>} : (tensor<1x4x4x1xf32>) -> tensor<1x4x4x1xf32>""",
    "stablehlo.reduce_window": """%z = arith.constant dense<0.0> : tensor<f32>
        %y = "stablehlo.reduce_window"(%w, %z) ({
        ^bb0(%a: tensor<f32>, %b: tensor<f32>): "stablehlo.return"(%a) : (tensor<f32>) -> ()
        }) {window_dimensions = array<i64: 1>} : (tensor<1xf32>, tensor<f32>) -> tensor<1xf32>""",
    "onnx.NhwcMaxPool": '%y = torch.operator "onnx.NhwcMaxPool"(%t) : (!t) -> !t',
    "onnx.MaxPool": """%y = torch.operator "onnx.MaxPool"(%t)
        {torch.onnx.kernel_shape = [1 : si64, 1 : si64], torch.onnx.mine = 1 : si64}
        : (!t) -> !t""",
    "onnx.GlobalMaxPool": """%untyped = torch.operator "onnx.QLinearAdd"(%t) : (!t) -> !torch.none
        %y = torch.operator "onnx.GlobalMaxPool"(%untyped) : (!torch.none) -> !t""",
}


@pytest.mark.parametrize("name", LEFT)
def test_pooling_that_we_leave_gets_a_remark(name, capsys):
    arguments = "%x: tensor<1x4x1xf32>, %w: tensor<1xf32>, %image: tensor<1x4x4x1xf32>, %t: !t"
    module = parse(f"{PRELUDE}func.func @main({arguments}) {{ {LEFT[name]}\n return }}")
    before = str(module)
    assert [entry.op for entry in lower_pooling(module).skipped] == [name]
    assert f"remark: '{name}' op is not lowered" in capsys.readouterr().err
    with pytest.raises(UnsupportedPoolingError, match=name):
        lower_pooling(module, strict=True)
    assert str(module) == before
