"""The convolution kernel on IREE, with its epilogues, its layout and its int8."""

import dataclasses

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from torch import nn

import torch_mlir_pooling
from e2e.fuzz import convolutions
from e2e.support.torch_ir import to_linalg
from torch_mlir_pooling import compile, decompose_conv3d, fx
from torch_mlir_pooling.backends.iree.compiler import compile_module
from torch_mlir_pooling.backends.iree.machine import Machine
from torch_mlir_pooling.importers.onnx.model import load, to_module
from torch_mlir_pooling.onnx import import_and_lower
from torch_mlir_pooling.ops.elements import Element
from torch_mlir_pooling.passes.mlir.stock_passes import ONNX_TO_BACKEND, run_passes
from torch_mlir_pooling.planner.convolution import products

RANDOM = np.random.default_rng(0)


def graph(text, **constants):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 21]> g {text}')
    arrays = (onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items())
    model.graph.initializer.extend(arrays)
    return model


def onnx_runtime(model, x):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})[0]


def weights(*shape):
    return RANDOM.integers(-127, 128, shape, np.int8)


def drawn(kind, seeds):
    return [convolutions.draw(seed, kind) for seed in seeds]


@pytest.mark.parametrize("kind", ["torch", "onnx", "int8"])
def test_seeded_layers(kind):
    convolutions.check(drawn(kind, range(6)), kind)


@pytest.mark.parametrize("kind", ["onnx", "int8"])
def test_seeded_depthwise_layers(kind):
    layers = [convolutions.draw_for_depthwise(seed, kind) for seed in range(4)]
    convolutions.check(layers, kind, strategy="depthwise")


def test_seeded_layers_without_the_kernel():
    convolutions.check(drawn("onnx", range(9)), "onnx", "refbackend")


def test_output_padding_beside_same_padding():
    convolutions.check(drawn("onnx", [31]), "onnx")


def test_the_oldest_x86():
    convolutions.check(drawn("int8", range(6, 9)), "int8", cpu="x86-64")


@pytest.mark.parametrize(("staged", "bits"), [(Element.U8, "512"), (Element.I8, "128")], ids=str)
def test_the_layout_of_byte_products_on_any_processor(staged, bits, monkeypatch):
    """VNNI's and Arm's words, with the instruction spelled out."""
    monkeypatch.setattr(products, "_byte_product", lambda processor, bits: (staged, None))
    monkeypatch.setenv("TORCH_MLIR_POOLING_VECTOR_BITS", bits)
    layers = [
        dataclasses.replace(layer, stored=(layer.stored[0], "int8", False))
        for layer in drawn("int8", (10, 13, 15))
    ]
    assert f"{staged} by int8" in str(convolutions.check(layers, "int8"))


def test_pairs_of_bf16_with_the_instruction_named_and_spelled_out(monkeypatch):
    layer, x = nn.Conv1d(6, 32, 2).bfloat16().requires_grad_(False), torch.randn(1, 6, 9).bfloat16()
    for triple, cpu, instruction in (
        ("x86_64", "znver4", "dpbf16ps"),
        ("aarch64", "neoverse-v1", "bfdot"),
    ):
        machine = Machine(triple=f"{triple}-linux-gnu", cpu=cpu)
        module = fx.export_and_import(
            layer, x, output_type="linalg-on-tensors", pooling_target=machine.target()
        )
        assert instruction in str(module) and compile_module(module, machine).flatbuffer
    monkeypatch.setattr(products, "_bf16_product", lambda processor, bits: (Element.BF16, None))
    found = compile(layer, x, backend="iree", verify=False)(x)
    torch.testing.assert_close(found, layer.float()(x.float()).bfloat16())


QUANTIZED = graph(
    """(uint8[1,16,6,6] x) => (uint8[1,32,4,4] y) {
        real = DequantizeLinear(x, s, z)  weight = DequantizeLinear(w, s)
        sums = Conv(real, weight)  y = QuantizeLinear(sums, t, z) }""",
    s=np.float32(0.02),
    t=np.float32(0.5),
    z=np.uint8(9),
    w=weights(32, 16, 3, 3),
)


@pytest.mark.parametrize(
    ("triple", "cpu", "instruction"),
    [
        ("x86_64", "cascadelake", "vpdpbusd.512"),
        ("x86_64", "alderlake", "vpdpbusd.256"),
        ("x86_64", "x86-64-v4", "pmaddw.d.512"),
        ("aarch64", "neoverse-v1", "sdot"),
    ],
)
def test_a_named_processor_gets_its_instruction(triple, cpu, instruction):
    machine = Machine(triple=f"{triple}-linux-gnu", cpu=cpu)
    module = import_and_lower(QUANTIZED, target=machine.target())
    assert instruction in str(module) and compile_module(module, machine).flatbuffer


def test_with_no_processor_named_the_kernel_needs_no_instruction():
    module, x = import_and_lower(QUANTIZED, target="iree-cpu"), weights(1, 16, 6, 6)
    assert "mlir_pooling_direct" in str(module) and "call_intrinsic" not in str(module)
    (found,) = compile_module(module)([x])
    wanted = onnx_runtime(QUANTIZED, x.view(np.uint8))
    np.testing.assert_allclose(found.view(np.uint8).astype(int), wanted, atol=1)


def test_torch_mlirs_own_quantized_form():
    module, x = to_module(load(QUANTIZED)), weights(1, 16, 6, 6)
    run_passes(module, "func.func(convert-torch-onnx-to-torch)", "the conversion")
    assert "_make_per_tensor_quantized_tensor" in str(module)
    assert decompose_conv3d(module, target="iree-cpu") == 1
    assert "quantize" not in str(module)
    to_linalg(module, ONNX_TO_BACKEND)
    (found,) = compile_module(module)([x])
    wanted = onnx_runtime(QUANTIZED, x.view(np.uint8))
    np.testing.assert_allclose(found.view(np.uint8).astype(int), wanted, atol=1)


@pytest.mark.parametrize("channels", [600, 70_000])
def test_the_largest_sums_neither_saturate_nor_wrap(channels):
    model = graph(
        f"""(uint8[1,{channels},2] x) => (float[1,8,2] y) {{
            real = DequantizeLinear(x, s)  weight = DequantizeLinear(w, s)
            y = Conv(real, weight) }}""",
        s=np.float32(1),
        w=np.full((8, channels, 1), -128, np.int8),
    )
    found = compile(model, backend="iree", verify=False)(np.full((1, channels, 2), 255, np.uint8))
    np.testing.assert_allclose(found, -128 * 255 * channels, rtol=0 if channels == 600 else 2e-3)


class Blocks(nn.Module):
    """A residual that is computed late, a pool, a concatenation, and a squeeze and excitation."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.stem = nn.Sequential(nn.ZeroPad2d((0, 1, 0, 1)), nn.Conv2d(3, 16, 2), nn.PReLU(16))
        self.main = nn.Sequential(nn.Conv2d(16, 16, 3, padding=1, groups=16), nn.BatchNorm2d(16))
        self.shortcut, self.excite = nn.Conv2d(16, 16, 1), nn.Conv2d(32, 32, 1)
        self.last = nn.Sequential(nn.BatchNorm2d(32), nn.GELU(), nn.ConvTranspose2d(32, 5, 2, 2))
        self.eval().requires_grad_(False)

    def forward(self, x):
        x = self.stem(x)
        y = torch.relu(self.main(x) + self.shortcut(x))
        both = torch.cat([nn.functional.max_pool2d(x, 3, 1, 1), y], 1)
        means = nn.functional.adaptive_avg_pool2d(both, 1)
        return self.last(both * torch.sigmoid(self.excite(means)))


def test_one_layout_lasts_from_the_input_to_the_output():
    model, x = Blocks(), torch.randn(2, 3, 20, 20)
    module = fx.export_and_import(
        model, x, output_type="linalg-on-tensors", pooling_target="iree-cpu"
    )
    assert "linalg." not in str(module)
    sizes = (dict.fromkeys((0, 2, 3), torch.export.Dim.DYNAMIC),)
    run = compile(model, x, backend="iree", dynamic_shapes=sizes, verify=False)
    x = torch.randn(3, 3, 9, 31)
    torch.testing.assert_close(run(x), model(x), atol=1e-5, rtol=1e-5)
    assert len(run.report) == 2 and len(run.report.convolutions) == 5
    fused = [name for entry in run.report.convolutions for name in entry.fused]
    assert {"torch.aten.constant_pad_nd", "torch.aten.relu", "torch.aten.sigmoid"} <= set(fused)


def test_the_default_target_of_fx_leaves_convolutions_alone():
    module = fx.export_and_import(
        nn.Conv3d(2, 2, 1), torch.ones(1, 2, 2, 2, 2), output_type="torch"
    )
    assert "torch.aten.convolution" in str(module)


def test_pt2e_keeps_its_weights_and_activations_in_8_bits(tmp_path):
    from torchao.quantization.pt2e import quantize_pt2e
    from torchao.quantization.pt2e.quantizer import x86_inductor_quantizer as x86

    torch.manual_seed(0)
    layers = nn.Conv2d(8, 64, 3), nn.BatchNorm2d(64), nn.ReLU(), nn.MaxPool2d(2)
    layers += nn.Conv2d(64, 128, 3), nn.Flatten(), nn.Linear(512, 256)
    x, quantizer = torch.randn(2, 8, 10, 10), x86.X86InductorQuantizer()
    quantizer.set_global(x86.get_default_x86_inductor_quantization_config())
    model = torch.export.export(nn.Sequential(*layers).eval(), (x,)).module()
    (model := quantize_pt2e.prepare_pt2e(model, quantizer))(x)
    program = torch.export.export(quantize_pt2e.convert_pt2e(model), (x,))
    run = compile(program, backend="iree", verify=False)
    assert all("int32 sums" in entry.reason for entry in run.report.convolutions)
    assert run.report.convolutions[0].output.endswith("uint8")
    torch.testing.assert_close(run(x), program.module()(x).detach(), atol=5e-3, rtol=0)
    run.save(tmp_path / "model.vmfb")
    stored = sum(weight.numel() for layer in layers for weight in layer.parameters())
    assert (tmp_path / "model.vmfb").stat().st_size < stored + 100_000


def test_products_with_a_constant_matrix():
    model = graph(
        """(float[N,7,96] x) => (float[N,70] y) { weight = DequantizeLinear(w, s)
            tokens = MatMul(x, weight)  flat = Flatten(tokens)
            logits = Gemm<transB=1>(flat, v, b)  y = Relu(logits) }""",
        w=weights(96, 50),
        s=RANDOM.uniform(0.001, 0.002, 50).astype(np.float32),
        v=RANDOM.standard_normal((70, 350), np.float32),
        b=RANDOM.standard_normal(70, np.float32),
    )
    assert "linalg." not in str(import_and_lower(model, target="iree-cpu"))
    run, x = compile(model, backend="iree", verify=False), RANDOM.random((9, 7, 96), np.float32)
    np.testing.assert_allclose(run(x), onnx_runtime(model, x), atol=1e-4)
    assert not run.report.convolutions
    assert [entry.op for entry in run.report.others] == ["onnx.MatMul", "onnx.Gemm"]


def test_a_concatenation_of_many_tensors():
    class Many(nn.Conv1d):
        def forward(self, x, others):
            return torch.cat([super().forward(x), *others], 1)

    model, inputs = Many(2, 8, 1), (torch.randn(1, 2, 5), list(torch.randn(47, 1, 1, 5)))
    run = compile(model, *inputs, backend="iree", verify=False)
    torch.testing.assert_close(run(*inputs), model(*inputs).detach())


def test_a_weight_that_is_an_input_is_left_to_iree_and_the_report_says_why():
    class Given(nn.Module):
        def forward(self, x, weight):
            return nn.functional.conv2d(x, weight, padding=1)

    inputs = torch.randn(1, 8, 12, 12), torch.randn(16, 8, 3, 3)
    run = torch_mlir_pooling.compile(Given(), *inputs, backend="iree", verify=False)
    torch.testing.assert_close(run(*inputs), Given()(*inputs), atol=1e-4, rtol=1e-4)
    (entry,) = run.report.convolutions
    assert entry.strategy is None and "its weight is not a constant" in entry.reason


def test_transposed_windows_at_their_extremes():
    """A kernel of one that is cropped or padded, a long hop, and two that are too sparse."""
    layer = convolutions.Layer(0, 1, 1, 8, 4, (12,), (1,), (1,), (1,), (0, 1), output_padding=(0,))
    changes = [
        {},
        {"kernel": (2048,), "strides": (1024,), "pads": (512, 512), "features": 1},
        {"lengths": (1,), "strides": (10**9,), "pads": (0, 0)},
        {"kernel": (3,), "dilations": (2 * 10**9 // 3,), "pads": (2 * 10**9 // 3,) * 2},
    ]
    layers = [dataclasses.replace(layer, **change) for change in changes]
    model, sources, wanted = convolutions.onnx_model(layers)
    run = compile(model, backend="iree", verify=False)
    convolutions.compare(layers, run(*sources), wanted)
    assert [entry.strategy for entry in run.report.convolutions] == ["direct"] * 2 + [
        "spreading"
    ] * 2
    padded = dataclasses.replace(layer, dilations=(2,), pads=(0, 0), output_padding=(1,))
    convolutions.check([padded], "torch")


def test_a_folded_scale_does_not_overflow_the_weights():
    w, x = RANDOM.random((16, 16, 1), np.float32), RANDOM.random((1, 16, 8), np.float32) * 1e-25
    text = "(float[1,16,8] x) => (float[1,16,8] y) { c = Conv(x, w)  y = Mul(c, k) }"
    model = graph(text, w=w * np.float32(1e20), k=np.float32(1e20))
    found = compile(model, backend="iree", verify=False)(x)
    np.testing.assert_allclose(found, onnx_runtime(model, x), rtol=1e-5)
