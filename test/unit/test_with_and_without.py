"""Adding the pass never makes a working module fail, and never changes its answer."""

import numpy as np
import onnx.parser
import pytest
import torch
import torch_mlir.fx
from torch.nn import functional

from e2e.fuzz.onnx_pools import run_onnx_runtime
from e2e.support.torch_ir import to_linalg
from torch_mlir_pooling import compile, lower_pooling
from torch_mlir_pooling.backends import refbackend
from torch_mlir_pooling.importers.onnx.model import load, to_module
from torch_mlir_pooling.onnx import import_and_lower
from torch_mlir_pooling.passes.mlir.stock_passes import FX_TO_BACKEND, ONNX_TO_BACKEND, run_passes


def normal(*shape):
    return np.random.default_rng(0).standard_normal(shape).astype(np.float32)


def same_with_and_without(make_module, pipeline, inputs, wanted, pools=1, atol=1e-5):
    """Run the module both ways. `wanted` is the oracle's answer, which shows that it works."""
    for with_pass in (False, True):
        module = make_module()
        if with_pass:
            assert len(lower_pooling(module, strict=True)) == pools
        to_linalg(module, pipeline)
        for found, expected in zip(refbackend.compile_module(module)(inputs), wanted, strict=True):
            assert found.shape == expected.shape
            difference = found.view(expected.dtype).astype(float) - expected
            assert np.abs(difference).max() <= atol, f"with_pass={with_pass}"


BLUR = "AveragePool<kernel_shape=[3,3], pads=[1,1,1,1], count_include_pad=1>"
HALVE = "MaxPool<kernel_shape=[2,2], strides=[2,2]>"
COUNTED = "<int64 n = {2}, bool go = {1}, float s = {0.05}, uint8 z = {128}>"


def loop(result, source, body):
    return f"""{result} = Loop<body = {result}_step (int64 {result}_i, bool {result}_c,
        float[1,2,4,4] {result}_a) => (bool {result}_d, float[1,2,4,4] {result}_b) {{
        {result}_d = Identity({result}_c) {body} }}>(n, go, {source})"""


def image_to_image(body):
    return f"g (float[1,2,4,4] x) => (float[1,2,4,4] y) {COUNTED} {{ {body} }}"


IMAGE = (1, 2, 4, 4)
LOST_SHAPE = "<int64[4] sizes = {-1, 2, 4, 4}, int64[1] rank = {4}>"
ONNX_MODELS = {
    "loop": (image_to_image(loop("y", "x", f"y_b = {BLUR}(y_a)")), IMAGE, 1),
    "nested loops among pools": (
        image_to_image(
            f"p = {BLUR}(x) " + loop("y", "p", loop("y_b", "y_a", f"y_b_b = {BLUR}(y_b_a)"))
        ),
        IMAGE,
        2,
    ),
    "quantized in a loop": (
        image_to_image(
            loop(
                "y",
                "x",
                """q = QuantizeLinear(y_a, s, z) r = DequantizeLinear(q, s, z)
                p = MaxPool<kernel_shape=[3,3], pads=[1,1,1,1]>(r)
                t = QuantizeLinear(p, s, z) y_b = DequantizeLinear(t, s, z)""",
            )
        ),
        IMAGE,
        1,
    ),
    "branches": (
        image_to_image(f"""m = ReduceMax<keepdims=0>(x) c = Greater(m, s)
            y = If<then_branch = a () => (float[1,2,4,4] p) {{ p = {BLUR}(x) }},
                else_branch = b () => (float[1,2,4,4] q) {{ h = {BLUR}(x) q = Neg(h) }}>(c)"""),
        IMAGE,
        2,
    ),
    "scan": (
        f"""g (float[3,1,2,4,4] x) => (float[1,2,2,2] y, float[3,1,2,2,2] z)
            <float[1,2,2,2] first = {{1, 2, 3, 4, 5, 6, 7, 8}}> {{
            y, z = Scan<num_scan_inputs=1, body = step (float[1,2,2,2] a, float[1,2,4,4] e)
                => (float[1,2,2,2] b, float[1,2,2,2] p) {{
                p = {HALVE}(e) b = Add(a, p) }}>(first, x)
        }}""",
        (3, *IMAGE),
        1,
    ),
    "reshape to a dynamic batch": (
        f"""g (float[N,32] x) => (float[N,8] y) <int64[4] shape = {{-1, 2, 4, 4}}> {{
            r = Reshape(x, shape) p = {HALVE}(r) y = Flatten(p) }}""",
        (3, 32),
        1,
    ),
    "reshape to a computed shape": (
        f"""g (float[N,32] x) => (float[N,3,2,2] y)
            <int64[3] tail = {{2, 4, 4}}, float[3,2,1,1] w = {{1, 2, 3, 4, 5, 6}}> {{
            batch = Shape<end=1>(x) shape = Concat<axis=0>(batch, tail)
            r = Reshape(x, shape) p = {HALVE}(r) y = Conv(p, w) }}""",
        (3, 32),
        1,
    ),
    "an op that needs the sizes which ONNX loses at a reshape": (
        f"""g (float[N,32] x) => (float[A,B,C,D] y) {LOST_SHAPE} {{
            ones = ConstantOfShape<value = int64[1] {{1}}>(rank)
            shape = Mul(sizes, ones) r = Reshape(x, shape)
            p = {HALVE}(r) y = SpaceToDepth<blocksize=2>(p) }}""",
        (3, 32),
        1,
    ),
}


def onnx_model(text):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": 17]>\n{text}')


@pytest.mark.parametrize("name", ONNX_MODELS)
def test_onnx_models(name):
    text, shape, pools = ONNX_MODELS[name]
    model, x = onnx_model(text), normal(*shape)
    wanted = run_onnx_runtime(model, {"x": x})
    same_with_and_without(lambda: to_module(load(model)), ONNX_TO_BACKEND, [x], wanted, pools)


def test_a_vector_kernel_in_a_loop_on_iree():
    model = onnx_model(ONNX_MODELS["loop"][0].replace("[1,2,4,4]", "[1,8,32,32]"))
    assert "flow.dispatch" in str(import_and_lower(model, target="iree-cpu"))
    x = normal(1, 8, 32, 32)
    (wanted,) = run_onnx_runtime(model, {"x": x})
    np.testing.assert_allclose(compile(model, backend="iree")(x), wanted, atol=1e-6)


@pytest.mark.parametrize("backend", ["refbackend", "iree"])
def test_sizes_that_nothing_can_find_stay_dynamic(backend):
    model = onnx_model("""g (float k, float[N,C,H,W] x) => (float[A,B,D,E] y, int64[F,G,I,J] i) {
        r = Mul(k, x)
        first = Transpose<perm=[0,3,1,2]>(r)
        p = AveragePool<kernel_shape=[3,2], strides=[2,2], auto_pad="SAME_LOWER">(first)
        y, i = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(p) }""")
    compiled = compile(model, backend=backend)
    feed = {"k": np.array(2, np.float32), "x": normal(2, 9, 6, 3)}
    assert len(compiled.report) == 2
    for found, wanted in zip(compiled(**feed), run_onnx_runtime(model, feed), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-6)


@pytest.mark.parametrize(("pool", "steps"), [(BLUR, 1), ("MaxPool<kernel_shape=[2,1]>", 0)])
@pytest.mark.parametrize("kind", ["int8", "uint8"])
def test_a_qdq_model_that_torch_mlir_has_converted(pool, steps, kind):
    model = onnx_model(f"""g ({kind}[1,4,4,2] x) => ({kind}[A,B,C,D] y)
        <float s = {{0.1}}, float t = {{0.2}}, {kind} z = {{9}}> {{
        first = Transpose<perm=[0,3,1,2]>(x)
        r = DequantizeLinear(first, s, z) p = {pool}(r) y = QuantizeLinear(p, t, z) }}""")

    def converted():
        module = to_module(load(model))
        run_passes(module, "func.func(convert-torch-onnx-to-torch)", "the conversion")
        return module

    assert len(lower_pooling(converted())[0].fused) == 6
    x = np.arange(0, 256, 8).reshape(1, 4, 4, 2).astype(kind) + np.array(1, kind)
    wanted = run_onnx_runtime(model, {"x": x})
    same_with_and_without(converted, ONNX_TO_BACKEND, [x], wanted, atol=steps)


TORCH_PROGRAMS = {
    "view": lambda x: functional.max_pool2d(x.view(x.shape[0], 4, 4, 6), 2).flatten(1),
    "frames into the batch": lambda x: functional.avg_pool2d(x.reshape(-1, 2, 4, 6), 2).reshape(
        x.shape[0], -1
    ),
    "one window": lambda x: functional.adaptive_avg_pool2d(x.reshape(-1, 4, 4, 6), 1).view(-1, 4),
    "permuted": lambda x: functional.max_pool2d(x.view(-1, 4, 6, 4).permute(0, 3, 1, 2), 3, 2, 1),
}


@pytest.mark.parametrize("name", TORCH_PROGRAMS)
def test_a_pool_after_a_reshape_with_a_dynamic_batch(name):
    class Model(torch.nn.Module):
        def forward(self, x):
            return TORCH_PROGRAMS[name](x)

    dynamic = ({0: torch.export.Dim("batch")},)
    program = torch.export.export(Model(), (torch.randn(3, 96),), dynamic_shapes=dynamic)

    def imported():
        return torch_mlir.fx.export_and_import(program, decomposition_table={})

    x = normal(5, 96)
    same_with_and_without(imported, FX_TO_BACKEND, [x], [Model()(torch.from_numpy(x)).numpy()])
