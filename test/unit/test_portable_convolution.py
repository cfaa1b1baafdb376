"""The portable form of convolution, against PyTorch and ONNX Runtime."""

import iree.compiler
import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
import torch
from torch import nn

import torch_mlir_pooling
from e2e.support.torch_ir import to_linalg
from torch_mlir_pooling import decompose_conv3d, fx
from torch_mlir_pooling.backends.iree import compiler
from torch_mlir_pooling.backends.iree.machine import Machine
from torch_mlir_pooling.passes import grouping
from torch_mlir_pooling.passes.convolution import decomposition
from torch_mlir_pooling.passes.mlir.stock_passes import FX_TO_BACKEND

LAYERS = {
    "padded": lambda: nn.Conv3d(6, 16, 3, padding=1),
    "strided, with input left over": lambda: nn.Conv3d(6, 20, 3, stride=(4, 2, 3), bias=False),
    "dilated": lambda: nn.Conv3d(6, 3, (2, 3, 2), (1, 2, 1), (3, 0, 2), dilation=(2, 1, 3)),
    "pointwise": lambda: nn.Conv3d(6, 33, 1),
    "grouped": lambda: nn.Conv3d(6, 34, (3, 1, 1), padding=(1, 0, 0), groups=2),
    "same, with an even kernel": lambda: nn.Conv3d(6, 4, (2, 4, 1), padding="same"),
    "many depth taps": lambda: nn.Conv3d(6, 1, (9, 1, 2), padding=(4, 0, 0)),
    "depthwise": lambda: nn.Conv3d(6, 6, 3, (2, 1, 8), (1, 2, 0), (1, 2, 1), groups=6),
    "transposed": lambda: nn.ConvTranspose3d(
        6, 4, (2, 3, 1), 2, (0, 1, 0), 1, 2, dilation=(1, 2, 1)
    ),
    "depthwise, with a multiplier": lambda: nn.Conv3d(6, 12, 3, padding=1, groups=6),
}
SHAPE = (2, 6, 6, 7, 9)
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


class Branches(nn.Module):
    """Several layers in one model, because each compilation takes a second."""

    def __init__(self, *names):
        super().__init__()
        torch.manual_seed(0)
        self.layers = nn.ModuleList(LAYERS[name]() for name in names)

    def forward(self, x):
        return [layer(x) for layer in self.layers]


@pytest.fixture
def decomposed(monkeypatch):
    """The convolutions that get the portable form during the test, which takes the kernel away."""
    seen, emit = [], decomposition.emit_convolution

    def spy(convolution, *operands):
        seen.append(convolution)
        return emit(convolution, *operands)

    def refuse(*arguments):
        raise torch_mlir_pooling.UnsupportedPoolingError("the test has none")

    monkeypatch.setattr(decomposition, "emit_convolution", spy)
    monkeypatch.setattr(grouping, "kernel_group", refuse)
    return seen


@pytest.mark.parametrize("backend", ["iree", "refbackend"])
def test_each_kind_of_layer(backend, decomposed):
    model, x = Branches(*LAYERS), torch.randn(SHAPE)
    x[0, 0, 0, 0, 0], x[1, 5, 5, 6, 8] = float("nan"), float("inf")
    run = torch_mlir_pooling.compile(model, x, backend=backend)
    assert len(decomposed) == len(LAYERS)
    torch.testing.assert_close(run(x), model(x), equal_nan=True)


@pytest.mark.parametrize(
    ("backend", "dimensions"), [("iree", [0]), ("iree", [0, 2, 3, 4]), ("refbackend", [0, 2, 3, 4])]
)
def test_dynamic_shapes(backend, dimensions, decomposed):
    model = Branches("padded", "dilated", "depthwise")
    varying = (dict.fromkeys(dimensions, torch.export.Dim.DYNAMIC),)
    example = torch.randn(2, 6, 6, 7, 19)
    run = torch_mlir_pooling.compile(model, example, backend=backend, dynamic_shapes=varying)
    x = torch.randn([size + 3 * (n in dimensions) for n, size in enumerate(example.shape)])
    assert len(decomposed) == 3
    torch.testing.assert_close(run(x), model(x))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float64], ids=str)
def test_other_floats(dtype, decomposed):
    model, x = Branches("padded", "depthwise").to(dtype), torch.randn(SHAPE, dtype=dtype)
    found = torch_mlir_pooling.compile(model, x, backend="iree")(x)
    assert len(decomposed) == 2
    torch.testing.assert_close(found, [y.to(dtype) for y in model.double()(x.double())])


def onnx_convolutions(*attributes):
    random = np.random.default_rng(0)
    nodes, weights = [], []
    for n, given in enumerate(attributes):
        shapes = {f"w{n}": (6, 6 // given.get("group", 1), 3, 2, 2), f"b{n}": (6,)}
        nodes.append(onnx.helper.make_node("Conv", ["x", *shapes][: 2 + n % 2], [f"y{n}"], **given))
        weights += [
            onnx.numpy_helper.from_array(random.standard_normal(shape, np.float32), name)
            for name, shape in shapes.items()
        ]
    source = onnx.helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["N", *SHAPE[1:]])
    results = [
        onnx.helper.make_tensor_value_info(node.output[0], onnx.TensorProto.FLOAT, [None] * 5)
        for node in nodes
    ]
    graph = onnx.helper.make_graph(nodes, "convolutions", [source], results, weights)
    return onnx.helper.make_model(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)], ir_version=8
    )


def test_onnx(decomposed):
    model = onnx_convolutions(
        {},
        {"pads": [0, 1, 2, 1, 0, 1], "dilations": [1, 2, 1], "kernel_shape": [3, 2, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 1, 5], "group": 3},
        {"auto_pad": "SAME_LOWER", "strides": [6, 2, 1], "group": 6},
        {"auto_pad": "VALID", "strides": [1, 2, 2]},
    )
    x = np.random.default_rng(1).standard_normal(SHAPE, np.float32)
    found = torch_mlir_pooling.compile(model, backend="refbackend")(x)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": x})
    assert len(decomposed) == 5
    torch.testing.assert_close(list(found), expected)


@pytest.mark.parametrize("backend", ["iree", "refbackend"])
def test_a_quantized_convolution_sums_whole_numbers(backend, decomposed):
    model = onnx.parser.parse_model("""<ir_version: 8, opset_import: ["": 17]>
        g (uint8[1,40,3,3,4] x, int8[5,40,3,3,3] w, int32[5] b) => (float[1,5,1,1,2] y)
            <float sx = {0.3}, float sw = {0.0625}, float sb = {0.01875}, uint8 zx = {100},
             int8 zw = {0}, int32 zb = {0}> {
            real_x = DequantizeLinear(x, sx, zx)
            real_w = DequantizeLinear(w, sw, zw)
            real_b = DequantizeLinear(b, sb, zb)
            y = Conv(real_x, real_w, real_b) }""")
    x = torch.randint(256, (1, 40, 3, 3, 4), dtype=torch.uint8)
    w = torch.randint(-128, 128, (5, 40, 3, 3, 3), dtype=torch.int8)
    b = torch.randint(-9999, 9999, (5,), dtype=torch.int32)
    found = torch_mlir_pooling.compile(model, backend=backend)(x, w, b)
    exact = nn.functional.conv3d(x.long() - 100, w.long(), b.long())
    assert len(decomposed) == 1 and torch.equal(found, exact * torch.tensor(0.01875))


class IntegerConvolution(nn.Module):
    def forward(self, x):
        return nn.functional.conv3d(x, x)


@pytest.mark.parametrize(
    ("layer", "dtype", "reason"),
    [
        (IntegerConvolution(), torch.int64, "the element type is int64, but must be a float"),
    ],
)
def test_what_is_not_taken_stays_with_a_remark(layer, dtype, reason, capfd):
    module = fx.export_and_import(layer, torch.zeros(SHAPE, dtype=dtype))
    before = str(module)
    assert decompose_conv3d(module) == 0 and str(module) == before
    remark = capfd.readouterr().err
    assert "remark: 'torch.aten.conv" in remark and reason in remark


def test_a_2d_convolution_is_left_and_may_leave_input_over(decomposed, capfd):
    model = nn.Sequential(nn.Conv2d(4, 4, 3, 2, groups=4), nn.Conv2d(4, 2, (2, 1), 2))
    x = torch.randn(2, 4, 7, 4)
    torch.testing.assert_close(torch_mlir_pooling.compile(model, x, backend="iree")(x), model(x))
    assert not decomposed and "remark" not in capfd.readouterr().err


def test_iree_keeps_the_matmuls_apart_and_their_features_innermost():
    """The speed depends on both."""
    module = fx.export_and_import(nn.Conv3d(8, 32, 3, padding=1), torch.randn(1, 8, 4, 5, 5))
    assert decompose_conv3d(module) == 1
    to_linalg(module, FX_TO_BACKEND)
    flags = [*compiler.FLAGS, *Machine().flags, "--compile-to=flow"]
    text = iree.compiler.compile_str(str(module), extra_args=flags).decode()
    main = text.partition("util.func public @main")[2].partition("util.return")[0]
    assert main.count("_matmul_like_2x100x16x72_f32") == 3
    assert "x3x9_f32" not in main, "the weights are rearranged at each call"


def test_it_compiles_for_a_gpu():
    module = fx.export_and_import(Branches("padded", "depthwise"), torch.randn(SHAPE))
    assert decompose_conv3d(module) == 2
    to_linalg(module, FX_TO_BACKEND)
    assert b"nvptx" in bytes(compiler.compile_module(module, Machine("cuda")).flatbuffer)
