"""Ops that torch-mlir alone gets wrong or refuses. Each test compiles many of them as one model."""

from unittest import mock

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed  # This registers the quantized_decomposed ops.
import torch.nn.functional as F
from small_models import Model

from torch_mlir_pooling import CompilationError, ExecutionError, InputError, compile, fx

NAN, INF = torch.nan, torch.inf
SCOPE = {"torch": torch, "F": F, "q": torch.ops.quantized_decomposed}


class Expressions(torch.nn.Module):
    """Each of the expressions that semicolons or lines part is over `x`, `y` and `constants`."""

    def __init__(self, text, **constants):
        super().__init__()
        self.expressions = list(filter(None, map(str.strip, text.replace("\n", ";").split(";"))))
        self.scope = SCOPE | constants

    def forward(self, x, y):
        return [eval(text, dict(self.scope), {"x": x, "y": y}) for text in self.expressions]


def check(text, x, y=None, *, backend="refbackend", resized=None, **constants):
    """With a `resized` input to try as well, all sizes of `x` but the channels are dynamic."""
    model, y = Expressions(text, **constants), x.flip(-1) if y is None else y
    sizes = {n: torch.export.Dim.AUTO for n in range(x.dim()) if n != 1}
    shapes = None if resized is None else (sizes, None)
    run = compile(model, x, y, backend=backend, dynamic_shapes=shapes, verify=False)
    for given in [x] if resized is None else [x, resized]:
        found, wanted = (
            dict(zip(model.expressions, f(given, y), strict=True)) for f in (run, model)
        )
        torch.testing.assert_close(found, wanted, rtol=1e-5, atol=1e-5, equal_nan=True)
    return run.report


def test_uint8_is_unsigned():
    x = torch.tensor([[0, 1, 44, 127, 128, 200, 255, 7]], dtype=torch.uint8)
    text = """x / 255; x > 200; x > 300; x > torch.tensor(300); x // 3; x // -3; x % 7; x // y
        x * y; x >> 1; x.float(); x.long(); (x * 1.7 - 30).to(torch.uint8); x < y.to(torch.int8)
        x.sum(); x.sum(1, dtype=torch.uint8); x.cumsum(1); x.float().cumsum(1); x.max(1); x.sort()
        x.clamp(10, 210); torch.maximum(x, y); torch.cat([x, x.float()]); x.relu(); x.sqrt()"""
    check(text, x, x.flip(1) | 1)


@pytest.mark.parametrize("kind", ["uint8", "uint16", "uint32"])
def test_onnx_unsigned_types_keep_their_top_bit(kind):
    onnx = pytest.importorskip("onnx")
    results = f"{kind}[4] a, {kind}[4] b, {kind}[4] c, {kind}[4] d, bool[4] e, double[4] f"
    model = onnx.parser.parse_model(
        f"""<ir_version: 10, opset_import: ["": 21]> g ({kind}[4] x, {kind}[4] y) => ({results}) {{
        a = Div(x, y)  b = Max(x, y)  c = Mod(x, y)  d = Sub(x, y)  e = Less(x, y)
        f = Cast<to=11>(x) }}"""
    )
    top = np.iinfo(kind).max
    x, y = np.array([top, 5, top - 9, 0], kind), np.array([7, top, top - 3, 1], kind)
    wanted = x // y, np.maximum(x, y), x % y, x - y, x < y, x.astype(float)
    found = compile(model, backend="refbackend", verify=False)(x, y)
    for ours, theirs in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("kind", [torch.uint16, torch.uint32, torch.uint64], ids=str)
def test_wide_unsigned_tensors(kind):
    x = torch.tensor([[0, 7, torch.iinfo(kind).max]], dtype=kind)
    check("x.double(); x.t().float() / 9; x.long(); x == 7; y.to(x.dtype)", x, torch.tensor([6e4]))


def test_nan_and_infinity():
    x = torch.tensor([[NAN, 1, -INF, INF, 0, -0.0, -2.5, 7], [1, 2, NAN, 3, 5, -INF, 0.5, -1]])
    text = """F.relu6(x); F.hardsigmoid(x); x.clamp(min=0); x.clamp(y, y + 1)
        x.clamp(min=torch.nan)
        torch.maximum(x, y); torch.minimum(x, y); x.max(1); x.argmin(1); x.sort(1); x.topk(2)
        x.kthvalue(2)[0]; x == x; x.isfinite(); x.isclose(y); x // 0.1; x.fmod(2); x.signbit()
        torch.logaddexp(x, y); x[0].fmax(y); x.fmin(y[0]); x.argsort(dim=1, stable=True)
        x.argmax(1); x.kthvalue(7)[0]; torch.linalg.norm(x[:, 6:])"""
    check(text, x)
    check("x**y; x**5; torch.atan2(x, y); x.asinh()", x, backend="iree")


def test_the_kth_value_counts_a_nan_as_the_greatest():
    x = torch.tensor([[3, NAN, 1, 1, -0.0, 5], [NAN, 2, NAN, 7, 0, 1]])
    check("x.kthvalue(3)[0]; x.kthvalue(5)[0]; x.kthvalue(6)[0]", x, backend="iree")


@pytest.mark.parametrize(("backend", "kernels"), [("refbackend", 0), ("iree", 2)])
def test_group_and_instance_norms_of_dynamic_sizes(backend, kernels):
    text = """F.group_norm(F.conv2d(x, k), 4, w, w.neg()).relu(); F.instance_norm(x, weight=w)
        F.instance_norm(x, w, w.abs(), w, w, False); F.group_norm(x[:, :4, 0, 0].double(), 2)"""
    x, other = torch.randn(2, 16, 40, 40), torch.randn(3, 16, 9, 7)
    constants = {"w": torch.randn(16), "k": torch.eye(16)[..., None, None]}
    report = check(text, x, backend=backend, resized=other, **constants)
    assert sum(entry.strategy.endswith("norm") for entry in report.others) == kernels


def test_an_instance_norm_updates_its_running_statistics():
    ours, eager = (torch.nn.InstanceNorm1d(3, track_running_stats=True) for _ in range(2))
    x = torch.randn(2, 3, 9) + 4
    run = compile(ours, x, backend="refbackend", verify=False)
    torch.testing.assert_close(run(x), eager(x))
    torch.testing.assert_close(ours.state_dict(), eager.state_dict())


def test_functions_of_huge_and_tiny_numbers():
    x = torch.cat([torch.logspace(-30, 38, 500), torch.tensor([1.5707964, 4.712389, INF])])
    names = "sin", "cos", "tan", "asinh", "acosh", "atanh"
    model = Expressions("; ".join(f"x.{name}()" for name in names) + "; y.sin(); x.abs().log10()")
    x, y = torch.cat([x, -x]), x.bfloat16()
    found = compile(model, x, y, backend="iree", verify=False)(x, y)
    for ours, theirs in zip(found, model(x, y), strict=True):
        within = 40 * torch.finfo(torch.float32).eps if ours.dtype == x.dtype else 2**-7
        torch.testing.assert_close(ours, theirs, rtol=within, atol=0, equal_nan=True)


def test_half_types_accumulate_in_single_precision():
    text = """x.cumsum(1); x.sum(); (x * 32).mean(1); x.norm(dim=1); x.float().sum(1, dtype=x.dtype)
        y.cumsum(1); (x + 2**-10)[:, :64].cumprod(1)"""
    check(text, torch.ones(2, 4096).half(), torch.ones(1, 512).bfloat16())


def test_fmod_of_the_lowest_integer_and_the_magnitude_of_a_complex_number():
    text = "x.fmod(3); x.fmod(-5); x.flip(0).fmod(x); torch.view_as_complex(y).abs()"
    text += "; x * 3; x // 5; x % 7"
    y = torch.tensor([[3, -4], [0, 0], [2.0**100, 0], [INF, NAN], [NAN, 1]])
    check(text, torch.tensor([-128, -7, 7, 127], dtype=torch.int8), y)


def test_arithmetic_with_a_dynamic_size():
    text = """x.long() // x.shape[0]; torch.div(x.int(), x.shape[0], rounding_mode="trunc")
        x.var(0, correction=3); x.std(0); torch.var_mean(x, 0, correction=3)"""
    check(text, 9 * torch.randn(5, 4), resized=9 * torch.randn(2, 4))


def test_a_nearest_resize_rounds_by_the_layout():
    text = """F.interpolate(x, scale_factor=1.01); F.interpolate(y, scale_factor=2.05)
        F.interpolate(x.contiguous(), scale_factor=1.01)"""
    x = torch.randn(1, 4, 70, 90).contiguous(memory_format=torch.channels_last)
    check(text, x, torch.randn(1, 4, 3, 3, 9).contiguous(memory_format=torch.channels_last_3d))


def test_attention_and_slice_assignment_make_no_guard_against_a_size_of_one():
    attention = torch.nn.MultiheadAttention(8, 2, batch_first=True).eval().requires_grad_(False)

    def block(self, x):
        y = self.attention(x, x, x)[0] + (x @ x.mT).softmax(-1) @ x
        y[:, :, 1:] = x[:, :, :-1]
        y[:, 0] = x[:, -1]
        return y

    model, auto = Model(block, attention=attention), torch.export.Dim.AUTO
    options = {"backend": "refbackend", "dynamic_shapes": ({0: auto, 1: auto},), "verify": False}
    run = compile(model, torch.randn(2, 5, 8), **options)
    with mock.patch("torch.export.export", side_effect=AssertionError("traced again")):
        for x in (torch.randn(1, 3, 8), torch.randn(3, 1, 8)):
            torch.testing.assert_close(run(x), model(x))


def test_a_branch_on_the_data_is_refused_in_a_few_lines(capfd):
    with pytest.raises(InputError, match=r"(?s)at <string>:1.*dynamo=False") as refusal:
        check("x + 1 if len(x[x > 0]) > 2 else x", torch.randn(4))
    assert len(str(refusal.value) + capfd.readouterr().err) < 600


def test_a_weight_is_folded_by_pytorchs_type_rules():
    def scaled(self, x):
        return self.conv(x) * self.k.sqrt() + (self.k + 300) / self.k

    k = torch.tensor([[2], [101], [77]], dtype=torch.uint8)
    model, x = Model(scaled, conv=torch.nn.Conv1d(32, 3, 1), k=k), torch.randn(1, 32, 256)
    run = compile(model.requires_grad_(False), x, backend="iree", verify=False)
    torch.testing.assert_close(run(x), model(x), rtol=2e-5, atol=2e-5)
    assert "torch.aten.mul.Tensor" in run.report.convolutions[0].fused


def test_angles_on_the_axes_and_whole_steps():
    x = torch.tensor([0.0, -0.0, 1, -2, INF, -INF, NAN])
    text = """torch.atan2(x[:, None], x); torch.linspace(4.3, y, 50, dtype=torch.uint8)
        torch.linspace(-4.7, 9.9, 8, dtype=torch.int32)"""
    check(text, x, torch.tensor(50), backend="iree")


def test_tensors_without_an_axis_or_an_element():
    text = """x[0].softmax(0); x[0].amin(0); x[0].gather(0, y); x.index_select(0, y); x[:0].var()
        x[:0].view(2, 0, 2).sum(1); x[0].scatter_add(0, y, x[1])
        x[None].scatter_add(-1, y.view(1, 1), x[None]); x[None].scatter(-1, y.view(1, 1), 2.0)
        x[None].scatter_reduce(-1, y.view(1, 1), x[None], "prod", include_self=False)"""
    check(text, torch.randn(3), torch.tensor(0))


def test_a_bad_index_or_divisor_is_an_error():
    model = Expressions("F.embedding(y[0], x); x[:, y[1]]; x.index_put((y[2],), x[0]); 7 // y[3]")
    x, good = torch.randn(4, 3), torch.tensor([[0, 3], [-3, 2], [-1, 0], [2, -2]])
    run = compile(model, x, good, backend="iree", verify=False)
    torch.testing.assert_close(run(x, good), model(x, good))
    faults = [(4, "embedding"), (-4, "index.Tensor"), (10**9, "index_put"), (0, "divided by zero")]
    for row, (value, complaint) in enumerate(faults):
        with pytest.raises(ExecutionError, match=complaint):
            run(x, good.index_fill(0, torch.tensor(row), value))


@pytest.mark.parametrize("backend", ["refbackend", "iree"])
def test_a_negative_index_counts_from_the_end(backend):
    text = """x[y]; x[:, y]; x[y, y]; x.index_put((y,), x[0]); x.index_put((y, y), x[0, 0], True)
        x.index_put((last,), x[0]); x.t().index_put((y,), x[0, 0]); x.take(y)
        torch.cat([y, last])"""
    x, y, last = torch.randn(4, 3), torch.tensor([-1, 1, -3]), torch.tensor([-2])
    check(text, x, y, backend=backend, resized=torch.randn(5, 3), last=last)


def test_a_view_that_needs_the_strides_which_eager_gives():
    text = """F.interpolate(x, scale_factor=2.0).permute(0, 2, 3, 1).view(-1)
        F.pad(x, [1] * 4, "reflect").permute(0, 2, 3, 1).view(-1); F.instance_norm(x).view(-1)
        ((v := F.interpolate(x, 7, mode="bilinear")).reshape(-1).add_(1), v)"""
    check(text, torch.randn(2, 4, 5, 6).contiguous(memory_format=torch.channels_last))


def test_a_widened_tensor_beside_its_own_slice():
    text = "(v := x.float().view(-1) / 4 - 6) - v[0]; (v := x.float())[1:] - v[:-1]"
    check(text, torch.arange(1152).view(4, 12, 24).to(torch.uint8), backend="iree")


def test_two_scatters_into_equal_dynamic_tensors():
    text = "; ".join(f"torch.zeros_like(x).scatter_add(0, (x > {n}).long(), x)" for n in (0, 1))
    check(text, torch.randn(20), backend="iree", resized=torch.randint(-2, 3, (70000,)).float())


def test_a_gather_from_a_strided_slice():
    check('F.pad(x[..., ::2][:, 1:], [1, 0], "replicate")', torch.randn(2, 3, 8), backend="iree")


def test_equal_results_of_fused_readers_are_not_mixed_up():
    """IREE gets this wrong with --iree-dispatch-creation-fuse-multi-use."""
    text = "(v := x * 2 + y), (w := v + y), y + v, w * 3, v - 1"
    check(text, torch.randn(2, 3, 8), torch.randn(2, 3, 8), backend="iree")


def test_a_small_bfloat16_weight():
    """IREE fails on this unless --iree-flow-inline-constants-max-byte-length is 0."""
    x = torch.randn(2, 3).bfloat16()
    check("x * w; x * one", x, backend="iree", w=x[0] + 1, one=x[0, :1].clone())


def test_a_write_that_hangs_on_mistaken_strides_is_refused():
    text = "(v := F.conv3d(x, y)).contiguous(memory_format=torch.channels_last_3d).mul_(2), v"
    x = torch.randn(2, 3, 4, 6, 8).contiguous(memory_format=torch.channels_last_3d)
    with pytest.raises(CompilationError, match=r"conv3d.*loses its channels-last strides"):
        check(text, x, torch.randn(3, 3, 3, 3, 3))


def test_mistaken_strides_do_not_matter_to_another_write():
    text = """F.conv3d(x, y), (v := x * 2).flatten().add_(1), v
        F.conv3d(x, y).relu_().contiguous()"""
    x = torch.randn(2, 3, 4, 6, 8).contiguous(memory_format=torch.channels_last_3d)
    check(text, x.round(), torch.randn(3, 3, 3, 3, 3).round())


def test_autocast_widens_a_pad():
    with torch.autocast("cpu"):
        check('F.pad(x, [1] * 4, "replicate")', torch.randn(2, 3, 4, 5).bfloat16())


def test_constants_are_not_folded_wrongly():
    text = """two < 0; two == 2; -three <= -2.5; -three // 2; -three % 2; (two - 4.5) % 2
        torch.full((), -3) // 2; torch.tensor(True) > 0"""
    check(text, torch.ones(1), two=torch.tensor(2.0), three=torch.tensor(3))


VOLUME, RESIZED = torch.randn(2, 4, 5, 6, 7), torch.randn(3, 4, 4, 9, 5)
WEIGHT = torch.linspace(-1, 2, 4)


@pytest.mark.parametrize("resized", [None, RESIZED], ids=["static", "dynamic"])
def test_pads_and_normalizations(resized):
    text = """F.pad(x, (-2, 3, 1, -1), value=2); F.pad(x, (0, 6 - x.shape[-1]))
        x.roll((-11, 9), (4, 2)); x.roll(3)
        F.pad(x, (1, 2, 2, 1, 0, 1), "reflect"); F.pad(x, (1, 2, -1, 1, 0, 0), "replicate")
        F.pad(x, (1, 2, 0, 0, 1, 1), "circular"); F.group_norm(x, 2, w, w); F.instance_norm(x)"""
    check(text, VOLUME, resized=resized, w=WEIGHT)


def test_resizes():
    text = """F.interpolate(x, (3, 11, 8), mode="nearest-exact")
        F.interpolate(x[0], scale_factor=1.1)
        F.interpolate(x, scale_factor=2.0, mode="trilinear"); F.interpolate(x[0], 9, mode="bicubic")
        F.interpolate(x[0, 0], 11, mode="linear", align_corners=True)
        F.interpolate(x, scale_factor=(1, 2, 4))"""
    check(text, VOLUME)


def test_a_resize_to_a_dynamic_size_rounds_as_pytorch_does():
    text = "F.interpolate(x, scale_factor=0.7); F.interpolate(y, x.shape[2], mode='linear')"
    check(text, torch.randn(2, 1, 10), backend="iree", resized=torch.randn(2, 1, 90))


def test_max_pool1d_keeps_a_dynamic_length():
    assert len(check("F.max_pool1d(x, 4)", torch.randn(2, 2, 12), resized=torch.randn(2, 2, 21)))


def test_leftover_quantizes_and_dequantizes():
    text = """q.quantize_per_tensor(x, 0.02, 128, 0, 255, torch.uint8)
        q.quantize_per_tensor(x, 0.01, 3, -127, 127, torch.int8)
        q.quantize_per_tensor.tensor(x, s[:1], z[:1], 0, 255, torch.uint8)
        q.quantize_per_channel(x, s, z, 1, 0, 255, torch.uint8)
        q.dequantize_per_tensor(y, 0.02, 130, 0, 255, torch.uint8)
        q.dequantize_per_channel(y, s, z, 1, 0, 255, torch.uint8)
        q.dequantize_per_channel(y, s, z.byte(), 1, 0, 255, torch.uint8)
        q.dequantize_per_channel(y, s.double(), None, 1, 0, 255, torch.uint8)"""
    stored = torch.randint(0, 256, VOLUME.shape, dtype=torch.uint8)
    check(text, VOLUME, stored, s=torch.linspace(0.01, 0.06, 4), z=torch.tensor([100, 128, 200, 3]))


def test_a_reduction_over_the_spatial_axes_is_a_global_pool():
    pools = "x.mean((2, 3, 4)); x.amax((-1, -2, -3), keepdim=True); y.flatten(2).max(2)[0]"
    others = "x.mean((3, 4)); x.mean((1, 2, 3)); x[0, 0].log_softmax(2); x[0, 0].argmax(2)"
    assert len(check(f"{pools}; {others}", VOLUME)) == 3


def test_fx_leaves_a_mean_alone():
    text = str(
        fx.export_and_import(Expressions("x.mean((2, 3, 4))"), VOLUME, VOLUME, output_type="torch")
    )
    assert "torch.aten.sum" in text and "linalg" not in text
