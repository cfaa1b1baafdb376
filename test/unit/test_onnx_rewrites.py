"""The ONNX ops that loading rewrites, against ONNX Runtime."""

import numpy as np
import pytest
from numpy import float32 as f32
from onnx_cases import agree, case, model_of, noise

from torch_mlir_pooling import CompilationError, ExecutionError, compile
from torch_mlir_pooling.importers.onnx.graphs import attributes_of
from torch_mlir_pooling.importers.onnx.model import load
from torch_mlir_pooling.onnx import import_and_lower

IMAGE, VOLUME = noise(2, 4, 5, 3), noise(2, 2, 3, 4, 5)
EXTREMES = f32([-np.inf, -80, -20, -3, 0.5, 90, 1e30, np.inf, np.nan])


def test_normalizations():
    two, four = ({"s": noise(n), "b": noise(n) + 1} for n in (2, 4))
    exported = """g = Reshape(x, groups)  n = InstanceNormalization(g, s, b)
        shape = Shape(x)  y = Reshape(n, shape)"""
    agree(
        case("y = InstanceNormalization(x, s, b)", VOLUME + 100, 18, [0, 2, 3, 4], 1e-3, **two),
        case("y = InstanceNormalization<epsilon=0.5>(x, s, b)", noise(1, 2, 5), 18, [2], **two),
        case("y = GroupNormalization<num_groups=2>(x, s, b)", IMAGE, 18, [0], **two),
        case(exported, IMAGE, 18, [0, 2], groups=[0, 2, -1], **two),
        case("y = GroupNormalization<num_groups=2>(x, s, b)", IMAGE, 21, [0, 3], **four),
    )


def resize(mode, place="half_pixel", more=""):
    return f'y = Resize<mode="{mode}", coordinate_transformation_mode="{place}" {more}>'


KEEPING = ', axes=[2, 3], keep_aspect_ratio_policy="not_larger"'


def test_resize():
    like = f"n = Shape<end=2>(x)  z = Concat<axis=0>(n, to)  {resize('linear', 'align_corners')}"
    stretched, smooth = f32([1, 1, 0.6, 1.7]), resize("cubic", more=", antialias=1")
    agree(
        case(f"{resize('linear')}(x, , s)", VOLUME, dynamic=[0, 2], s=f32([1, 1, 2, 2, 2])),
        case(f"{like}(x, , , z)", IMAGE, dynamic=[0, 2, 3], to=[7, 2]),
        case(f"{resize('cubic', 'pytorch_half_pixel')}(x, , , z)", IMAGE, z=[2, 4, 1, 7]),
        case(f"{resize('linear', more=', antialias=1')}(x, , s)", IMAGE, s=stretched),
        case(f"{resize('nearest')}(x, , s)", noise(1, 1, 10, dtype=np.uint8), s=f32([1, 1, 0.7])),
        case(f"{resize('linear')}(x, , s)", IMAGE, s=f32([1, 1, 1.1, 1.2])),
        case(f"{resize('nearest')}(x, , s)", IMAGE, dynamic=[2], s=f32([1, 1, 1.1, 1.2])),
        case("y = Resize(x, , , z)", noise(1, 20), dynamic=[1], z=[1, 26]),
        case('y = Resize<nearest_mode="round_prefer_ceil">(x, , , z)', noise(1, 20), z=[1, 6]),
        case(f"{resize('linear', more=KEEPING)}(x, , , z)", noise(1, 1, 10, 100), z=[10, 97]),
        case(f"{smooth}(x, , , z)", noise(1, 1, 9, 9, dtype=np.uint8), z=[1, 1, 13, 13]),
        case('y = Resize<mode="nearest">(x, s)', IMAGE, 10, s=stretched),
        case('y = Resize<mode="linear">(x, s)', IMAGE, 10, s=stretched),
        case('y = Upsample<mode="nearest">(x, s)', IMAGE, 9, s=f32([1, 1, 1.5, 3])),
    )


def test_pads_that_read_the_input():
    pads = [0, 0, 2, -1, 1, 0, 0, 1, 2, -2]
    agree(
        *(
            case(f'y = Pad<mode="{mode}">(x, p)', VOLUME, dynamic=dynamic, p=pads)
            for mode, dynamic in (("reflect", [0, 2, 4]), ("edge", []), ("wrap", [2]))
        ),
        case('y = Pad<mode="wrap">(x, p, , a)', IMAGE, p=[7, 4], a=[-1]),
    )


def test_grid_sample_outside_the_image():
    grid = np.concatenate([noise(2, 2, 3, 2), np.full((2, 1, 3, 2), [1e7, 0], f32)], 1)
    sample = 'y = GridSample<mode="{}", padding_mode="{}", align_corners={}>(x, g)'.format
    agree(
        case(sample("linear", "zeros", 0), IMAGE, dynamic=[2, 3], g=grid),
        case(sample("linear", "border", 1), IMAGE, g=grid),
        case(sample("nearest", "reflection", 0), VOLUME, g=2 * noise(2, 1, 2, 3, 3)),
    )


@pytest.mark.parametrize("opset", [13, 21])
def test_ops_of_onnx_runtimes_own(opset):
    agree(
        case("g = com.microsoft.Gelu(x)  y = Neg(g)", IMAGE, opset),
        case(
            "y = com.microsoft.FusedMatMul<alpha=0.5, transB=1>(x, w)", IMAGE, opset, w=noise(2, 3)
        ),
    )


def test_sums_and_products():
    ties, halves = (IMAGE * 2).astype(np.int32), np.full((2, 3000), 30, np.float16)
    agree(
        case("y = Gemm<alpha=0.5, transA=1>(x, w)", noise(4, 3), w=noise(4, 5)),
        case("y = Gemm<beta=0.0>(x, w, b)", noise(3, 4), w=noise(4, 2), b=f32([np.nan, 1])),
        case("p = MatMul(x, v)  y = MatMul(w, p)", IMAGE, dynamic=[0], v=noise(3), w=noise(4)),
        case("y = ReduceMean(x, a)", halves, a=[1]),
        case("y = ReduceLogSumExp<keepdims=0>(x, a)", EXTREMES[:-1].reshape(4, 2), a=[-1]),
        case("y = ReduceLogSumExp(x, a)", f32([[1000, 999], [-1000, -999]]), a=[1]),
        case("y = ArgMax<axis=2, select_last_index=1>(x)", ties, dynamic=[2]),
        case("y = CumSum<exclusive=1>(x, a)", f32([1, 1e10, np.inf]), a=0),
        case("y = CumSum<exclusive=1, reverse=1>(x, a)", IMAGE, dynamic=[1], a=1),
        case("y = Softplus(x)", EXTREMES, atol=0),
        case("y = Sign(x)", EXTREMES),
        case('y = BitShift<direction="RIGHT">(x, c)', np.uint8([200] * 3), c=np.uint8([1, 8, 9])),
        case("y = Mish(x)", EXTREMES[1:]),
        case("y = Clip(x, , b)", EXTREMES, b=f32(1)),
        case("y = LpNormalization<p=1, axis=1>(x)", IMAGE * f32([0, 1, 1])),
        case("y = LRN<size=3, alpha=0.5, beta=0.6, bias=2.0>(x)", IMAGE, dynamic=[0, 2, 3]),
    )


@pytest.mark.parametrize(
    ("body", "x", "wanted"),
    [
        ('y = BitShift<direction="RIGHT">(x, x)', np.int32([1, -255, -1, 33]), [0, -1, -1, 0]),
        ("y = MatMulInteger(x, w, z)", np.uint8([[1, 2], [3, 250]]), [[0, 1], [0, 247]]),
        ("e = Expm1(x)  y = Log1p(e)", f32([1e-20, 1, -2]), [1e-20, 1, -2]),
    ],
)
def test_what_onnx_defines_and_its_runtime_lacks(body, x, wanted):
    model = model_of(body, x, 29, w=np.eye(2, dtype=np.uint8), z=np.uint8([1, 3]))
    run = compile(model, backend="refbackend", verify=False)
    np.testing.assert_allclose(run(x), wanted, rtol=1e-6)


SQUEEZE_IF_ONE = """shape = Shape(x)  size = Gather(shape, axis)  is_one = Equal(size, one)
    s = If(is_one) <then_branch = t () => (float[] a) { a = Squeeze(x, axis) },
        else_branch = e () => (float[] b) { b = Identity(x) }>
    y = Neg(s)"""


PADS_FROM_A_SIZE = """shape = Shape(x)  size = Gather(shape, axis)  c = Concat<axis=0>(a, size, b)
    pairs = Reshape(c, s)  y = Transpose(pairs)"""
SPLIT_BY_THE_DATA = "whole = Cast<to=7>(x)  lengths = Slice(whole, s, e)  a, y = Split(x, lengths)"
INDICES_IN_PLANES = """m, i = MaxPool<kernel_shape=[2, 2]>(x)
    n, j = MaxPool<kernel_shape=[1, 1]>(x)
    first = Slice(j, s, e, a)  y = Sub(i, first)"""


def test_rearrangements_with_dynamic_sizes():
    every, backwards = range(4), {"s": [-1, 9], "e": [-(2**63), 0], "a": [3, -2], "t": [-1, -2]}
    agree(
        case('y = DepthToSpace<blocksize=2, mode="CRD">(x)', IMAGE, dynamic=[0, 2, 3]),
        case("y = DepthToSpace<blocksize=2>(x)", IMAGE, dynamic=[2]),
        case("y = SpaceToDepth<blocksize=2>(x)", noise(1, 2, 4, 6), dynamic=[0, 2, 3]),
        case("y = Reshape(x, s)", IMAGE, dynamic=every, s=[5, -1, 4]),
        case("r = Reshape(x, s)  y = Neg(r)", IMAGE, dynamic=[0, 2], s=[-1]),
        case(PADS_FROM_A_SIZE, IMAGE, dynamic=[2], a=[0] * 3, b=[5] * 4, axis=[2], s=[4, 2]),
        case(INDICES_IN_PLANES, IMAGE, dynamic=[2, 3], s=[0, 0], e=[1, 1], a=[2, 3]),
        case("y = Slice(x, s, e, a, t)", IMAGE, dynamic=[3], **backwards),
        case("y = Range(x, e, d)", np.array(7), e=1, d=3),
        case("y = ReverseSequence(x, n)", noise(3, 2, 2), dynamic=[0], n=[3, 2]),
        case("y = ReverseSequence(x, n)", noise(4, 4), n=[4, 3, 2, 1]),
        case(SPLIT_BY_THE_DATA, f32([2, 3, 5, 6, 7]), s=[0], e=[2]),
        case("y = Squeeze(x)", noise(2, 1, 3, 1), dynamic=[0]),
        case(SQUEEZE_IF_ONE, noise(2, 1, 3), dynamic=[0, 1], axis=[1], one=[1]),
        case("i = Cast<to=7>(x)  u = Neg(x)  y = ScatterElements(x, i, u)", f32(range(5000))),
        backend="iree",
    )


def test_a_squeeze_whose_rank_would_change_is_an_error():
    model = model_of("y = Squeeze(x)", noise(2, 1, 3), dynamic=[0])
    with pytest.raises(ExecutionError, match=r"Squeeze:y: .* the dynamic axis 0 is 1"):
        compile(model, backend="refbackend", verify=False)(noise(1, 1, 3))


def test_a_loop_heeds_its_count_and_both_conditions():
    loop = """r = Loop({}, x) <body = b (int64 i, bool go, float[1,1,3] v)
        => (bool more, float[1,1,3] w) {{
            t = Cast<to=1>(i)  p = MaxPool<kernel_shape=[2], pads=[1,0]>(v)  w = Add(p, t)
            top = ReduceMax<keepdims=0>(w)  more = {} }}>
        y = Neg(r)""".format
    constants = {"ten": 10, "two": 2, "yes": True, "no": False, "limit": f32(7)}
    endings = [
        loop("ten, yes", "Less(i, two)"),
        loop('two, ""', "Identity(go)"),
        loop("ten, no", "Identity(go)"),
        loop('"", yes', "Less(top, limit)"),
    ]
    agree(*(case(body, noise(1, 1, 3), **constants) for body in endings))


def test_a_scatter_into_zeros_is_an_unpooling():
    body = """shape = Shape(x)  twice = Mul(shape, two)  zeros = ConstantOfShape(twice)
        places = Cast<to=7>(x)  column = Unsqueeze(places, one)  y = ScatterND(zeros, column, x)"""
    found = case(body, f32([3.5, -1.5, 0.5]), dynamic=[0], two=2, one=[1])
    run = compile(found.model, backend="refbackend", verify=False)
    assert [entry.op for entry in run.report] == ["onnx.MaxUnpool"]
    np.testing.assert_array_equal(run(**found.feed), found.answers[0])


def test_reductions_over_the_spatial_axes_are_pools():
    body = """a = ReduceMean(x, all)  b = ReduceMax<keepdims=0>(x, all)
        d = DequantizeLinear(w, s)  q = QuantizeLinear(x, s)  r = DequantizeLinear(q, s)
        m = ReduceMean<keepdims=0>(r, all)  t = QuantizeLinear(m, s)  c = DequantizeLinear(t, s)
        some = ReduceMean(x, last)  n = InstanceNormalization(some, d, d)
        e = Add(a, n)  f = Add(b, c)  g = Unsqueeze(f, all)  y = Add(e, g)"""
    constants = {"all": [-1, 2, -2], "last": [3, 4], "s": f32(0.02), "w": np.int8([50, 90])}
    found = case(body, VOLUME, dynamic=[0], **constants)
    run = compile(found.model, backend="refbackend", verify=False)
    assert [(entry.op, bool(entry.fused)) for entry in run.report] == [
        ("onnx.GlobalAveragePool", False),
        ("onnx.GlobalMaxPool", False),
        ("onnx.GlobalAveragePool", True),
    ]
    np.testing.assert_allclose(run(VOLUME), found.answers[0], atol=1e-4)


def test_shape_arithmetic_is_folded_past_a_pool_that_rounds_up():
    body = """p = MaxPool<kernel_shape=[1,1], strides=[3,3], ceil_mode=1>(q)  shape = Shape(p)
        half = Div(shape, halves)  ones = ConstantOfShape<value=float[1] {1}>(half)
        y = Add(p, ones)"""
    model = model_of(
        f"more = Neg(less)  q = Pad(x, more)  {body}",
        IMAGE,
        17,
        less=[0] * 6 + [-1, 0],
        halves=[2, 4, 1, 1],
    )
    with pytest.warns(UserWarning, match="ceil_mode"):
        graph = load(model).graph
    assert [node.op_type for node in graph.node] == ["Pad", "MaxPool", "Add"]
    assert [1, 1, 2, 1] in [tensor.dims for tensor in graph.initializer]


def test_roi_align_10_keeps_its_coordinates():
    model = model_of("y = RoiAlign(x, r, b)", IMAGE, 10, r=f32([[0, 0, 2, 2]]), b=[0])
    (node,) = load(model).graph.node
    assert attributes_of(node)["coordinate_transformation_mode"] == "output_half_pixel"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (f"{resize('area')}(x, , s)", "'Resize' op is not lowered: mode is 'area'"),
        (f"{resize('linear', more=', axes=[3]')}(x, , s)", r"'s' has the shape \[4\], for 1 axes"),
        ("y = GroupNormalization<num_groups=3>(x, s, s)", "3, which does not divide 4"),
        ("y = Det(x)", "'Det' op .* without pivoting"),
        ("y = Unique(x)", "'Unique' op .* no lowering"),
        ('k = ReduceSum<keepdims=0>(x)  y = Einsum<equation=",->">(k, k)', "a scalar operand"),
        ('i = Cast<to=7>(x)  y = ScatterElements<reduction="mean">(x, i, x)', "is 'mean'"),
        ("y = SpaceToDepth<blocksize=0>(x)", "'SpaceToDepth' op"),
        ("y = RNN<hidden_size=1>(x, s, s)", r"'RNN' op .* its input \[2, 4, 5, 3\]"),
        ("y = Add(x, s)", "'Add' op .* ONNX finds it malformed"),
    ],
)
def test_a_refusal_names_the_node(body, message):
    with pytest.raises(CompilationError, match=message):
        import_and_lower(model_of(body, IMAGE, s=f32([1, 1, 2, 2])))
