"""Pooling on `!torch.qint8` and `!torch.quint8`, and torch-mlir's own form of a QDQ model."""

import numpy as np
import pytest
import torch
from torch.nn import functional

from e2e.support.torch_ir import parse, to_linalg
from torch_mlir_pooling import lower_pooling
from torch_mlir_pooling.backends import refbackend
from torch_mlir_pooling.passes.mlir.stock_passes import FX_TO_BACKEND

pytestmark = pytest.mark.filterwarnings("ignore:.*quantize.*deprecated")

KINDS = {"qint8": ("si8", np.int8, 12), "quint8": ("ui8", np.uint8, 13)}
both_kinds = pytest.mark.parametrize("kind", KINDS)

# `%q` holds the argument's integers with a scale of 0.25 and a zero point of 7.
MODULE = """
!i = !torch.int
!l = !torch.list<int>
!b = !torch.bool
!stored = !torch.vtensor<[1,2,6,6],{stored}>
!q = !torch.vtensor<[1,2,6,6],!torch.{kind}>
!real = !torch.vtensor<[1,2,6,6],f32>
!small_stored = !torch.vtensor<[1,2,{size},{size}],{stored}>
!small_q = !torch.vtensor<[1,2,{size},{size}],!torch.{kind}>
!small_real = !torch.vtensor<[1,2,{size},{size}],f32>
func.func @main(%x: !stored, %unknown: !i) -> {result} {{
  %none = torch.constant.none
  %false = torch.constant.bool false
  %true = torch.constant.bool true
  %one = torch.constant.int 1
  %two = torch.constant.int 2
  %three = torch.constant.int 3
  %four = torch.constant.int 4
  %zero_point = torch.constant.int 7
  %dtype = torch.constant.int {dtype}
  %scale = torch.constant.float 0.25
  %ones = torch.prim.ListConstruct %one, %one : (!i, !i) -> !l
  %twos = torch.prim.ListConstruct %two, %two : (!i, !i) -> !l
  %fours = torch.prim.ListConstruct %four, %four : (!i, !i) -> !l
  %q = torch.aten._make_per_tensor_quantized_tensor %x, %scale, %zero_point
      : !stored, !torch.float, !i -> !q
  {body}
  return %y : {result}
}}"""
MAX = "torch.aten.max_pool2d %in, %twos, %twos, %ones, %ones, %false : !in, !l, !l, !l, !l, !b"
AVERAGE = """torch.aten.avg_pool2d %in, %twos, %twos, %ones, %false, %true, %none
    : !in, !l, !l, !l, !b, !b, !torch.none"""
POOLS = {
    "max": (MAX, lambda x: functional.max_pool2d(x, 2, 2, 1), 0),
    "padding counted": (AVERAGE, lambda x: functional.avg_pool2d(x, 2, 2, 1), 1),
    "real taps": (
        AVERAGE.replace("%true", "%false"),
        lambda x: functional.avg_pool2d(x, 2, 2, 1, count_include_pad=False),
        0,
    ),
    "divisor": (
        AVERAGE.replace("%none", "%three").replace("!torch.none", "!i"),
        lambda x: functional.avg_pool2d(x, 2, 2, 1, divisor_override=3),
        1,
    ),
    "adaptive": (
        "torch.aten.adaptive_avg_pool2d %in, %fours : !in, !l",
        lambda x: functional.adaptive_avg_pool2d(x, 4),
        0,
    ),
}
UNWRAP = "%y = torch.aten.int_repr %p : !small_q -> !small_stored"
DEQUANTIZE = "%y = torch.aten.dequantize.self %p : !small_q -> !small_real"


def module_of(kind, body, result="!small_stored"):
    stored, _, dtype = KINDS[kind]
    fields = {"kind": kind, "stored": stored, "dtype": dtype, "size": 4}
    return parse(MODULE.format(body=body, result=result, **fields))


def applied(pool, value, kind):
    return pool.replace("%in", value).replace("!in", kind)


def run(module, kind):
    """The module's result, and the quantized tensor that it pools."""
    x = np.random.default_rng(0).integers(0, 256, (1, 2, 6, 6)).astype(KINDS[kind][1])
    to_linalg(module, FX_TO_BACKEND)
    (found,) = refbackend.compile_module(module)([x, 0])
    found = found.view(x.dtype if found.itemsize == 1 else np.float32)
    return found, torch._make_per_tensor_quantized_tensor(torch.from_numpy(x), 0.25, 7)


@both_kinds
@pytest.mark.parametrize("name", POOLS)
def test_pooling_of_a_quantized_tensor(kind, name):
    pool, eager, steps = POOLS[name]
    module = module_of(kind, f"%p = {applied(pool, '%q', '!q')} -> !small_q\n{UNWRAP}")
    assert len(lower_pooling(module, strict=True)) == 1
    assert "qint" not in str(module) and "quint" not in str(module)
    found, q = run(module, kind)
    np.testing.assert_allclose(found.astype(int), eager(q).int_repr().int(), atol=steps)


@both_kinds
def test_the_result_keeps_the_scaling_through_other_ops(kind):
    body = f"""
        %t = torch.aten.transpose.int %q, %two, %three : !q, !i, !i -> !q
        %m = {applied(MAX, "%t", "!q")} -> !small_q
        %p = torch.aten.adaptive_avg_pool2d %m, %fours : !small_q, !l -> !small_q
        {DEQUANTIZE}"""
    module = module_of(kind, body, "!small_real")
    assert len(lower_pooling(module, strict=True)) == 2
    found, q = run(module, kind)
    wanted = functional.max_pool2d(q.dequantize().transpose(2, 3), 2, 2, 1)
    np.testing.assert_array_equal(found, wanted)


def test_an_unknown_zero_point_matters_only_where_padding_counts():
    def report(name):
        body = f"""
            %u = torch.aten._make_per_tensor_quantized_tensor %x, %scale, %unknown
                : !stored, !torch.float, !i -> !q
            %p = {applied(POOLS[name][0], "%u", "!q")} -> !small_q\n{UNWRAP}"""
        return lower_pooling(module_of("quint8", body))

    assert len(report("max")) == len(report("real taps")) == 1
    assert "zero point" in report("padding counted").skipped[0].reason


def test_a_quantized_argument():
    module = parse("""
        !q = !torch.vtensor<[1,4],!torch.quint8>
        !r = !torch.vtensor<[1,1],!torch.quint8>
        func.func @main(%q: !q) -> !r {
          %one = torch.constant.int 1
          %size = torch.prim.ListConstruct %one : (!torch.int) -> !torch.list<int>
          %y = torch.aten.adaptive_avg_pool1d %q, %size : !q, !torch.list<int> -> !r
          return %y : !r
        }""")
    assert len(lower_pooling(module, strict=True)) == 1
    to_linalg(module, FX_TO_BACKEND)
    (found,) = refbackend.compile_module(module)([np.uint8([[250, 200, 3, 255]])])
    assert found.view(np.uint8).tolist() == [[177]]


def between_quantizers(pool, ending=UNWRAP, write=""):
    return f"""
        %real = torch.aten.dequantize.self %q : !q -> !real
        {write}
        %pooled = {applied(pool, "%real", "!real")} -> !small_real
        %literal = torch.vtensor.literal(dense<0.37> : tensor<f32>) : !torch.vtensor<[],f32>
        %other = torch.aten.item %literal : !torch.vtensor<[],f32> -> !torch.float
        %p = torch.aten.quantize_per_tensor %pooled, %other, %three, %dtype
            : !small_real, !torch.float, !i, !i -> !small_q
        {ending}"""


@both_kinds
@pytest.mark.parametrize("name", ["max", "padding counted"])
@pytest.mark.parametrize("ending", [UNWRAP, DEQUANTIZE], ids=["stored", "dequantized"])
def test_torch_mlirs_qdq_form_runs_on_the_stored_integers(kind, name, ending):
    pool, eager, steps = POOLS[name]
    module = module_of(kind, between_quantizers(pool, ending), ending.rpartition(" ")[2])
    (entry,) = lower_pooling(module, strict=True)
    assert entry.input.endswith("int8") and "aten.quantize_per_tensor" not in str(module)
    found, q = run(module, kind)
    wanted = torch.quantize_per_tensor(eager(q.dequantize()), 0.37, 3, q.dtype)
    if ending is UNWRAP:
        np.testing.assert_allclose(found.astype(int), wanted.int_repr().int(), atol=steps)
    else:
        np.testing.assert_allclose(found, wanted.dequantize(), atol=0.37 * steps + 1e-5)


@pytest.mark.parametrize(
    ("value", "kind", "fused"),
    [("%real", "!real", 0), ("%q", "!q", 0), ("%x", "!stored", 3)],
)
def test_fusion_does_not_cross_a_write(value, kind, fused):
    write = f'%w = torch.operator "torch.aten.zero_"({value}) : ({kind}) -> {kind}'
    (entry,) = lower_pooling(module_of("qint8", between_quantizers(MAX, write=write)))
    assert len(entry.fused) == fused
    assert "torch.aten._make_per_tensor_quantized_tensor" not in entry.fused
