"""The public builder against a plain NumPy model of the window."""

import itertools
import math
import re
from contextlib import contextmanager

import numpy as np
import pytest
from iree.compiler import ir as iree_ir
from torch_mlir import ir
from torch_mlir.dialects import func, tensor

from torch_mlir_pooling import InputError, InvalidPoolingError, builder
from torch_mlir_pooling.backends import refbackend
from torch_mlir_pooling.backends.iree import compiler as iree
from torch_mlir_pooling.builder import Pool
from torch_mlir_pooling.passes.mlir.context import load_dialects


def axis_windows(pool, axis, length):
    """For each window along one axis, its real taps and the number that its divisor counts."""

    def of_axis(value):
        return value[axis] if isinstance(value, tuple) else value

    if pool.kernel is None:
        count = of_axis(pool.output_size or 1)
        spans = [
            range(o * length // count, math.ceil((o + 1) * length / count)) for o in range(count)
        ]
        return [(list(span), len(span)) for span in spans]
    kernel, stride, dilation = map(of_axis, (pool.kernel, pool.stride, pool.dilation))
    span = (kernel - 1) * dilation + 1
    total = max((math.ceil(length / stride) - 1) * stride + span - length, 0)
    pads = {"VALID": 0, "SAME": (total // 2, total - total // 2)}.get(
        pool.padding, of_axis(pool.padding)
    )
    before, after = pads if isinstance(pads, tuple) else (pads, pads)
    count = (math.ceil if pool.ceil_mode else math.floor)(
        (length + before + after - span) / stride
    ) + 1
    windows = []
    for start in range(-before, min(count * stride - before, length), stride):
        taps = range(start, start + span, dilation)
        real = [tap for tap in taps if 0 <= tap < length]
        windows.append(
            (real, sum(tap < length + after for tap in taps) if pool.count_padding else len(real))
        )
    return windows


def model(pool, x):
    """The result, a gradient for it, and the gradient of `x` that follows."""
    letters = [letter for letter in pool.layout if letter.isalpha()]
    spatial = [n for n, letter in enumerate(letters) if letter not in "NCc"]
    front = range(len(spatial))
    x = np.moveaxis(x, spatial, front)
    axes = [axis_windows(pool, axis, x.shape[axis]) for axis in front]
    y = np.zeros((*map(len, axes), *x.shape[len(axes) :]), x.dtype)
    dy, dx = np.random.default_rng(1).standard_normal(y.shape).astype(x.dtype), np.zeros_like(x)
    for at in np.ndindex(*map(len, axes)):
        reals, counts = zip(*(axis[n] for axis, n in zip(axes, at, strict=True)), strict=True)
        taps = list(itertools.product(*reals))
        values = np.stack([x[tap] for tap in taps])
        y[at] = values.max(0) if pool.kind == "max" else values.sum(0) / math.prod(counts)
        for n, tap in enumerate(taps):
            dx[tap] += dy[at] * (
                values.argmax(0) == n if pool.kind == "max" else 1 / math.prod(counts)
            )
    return [np.ascontiguousarray(np.moveaxis(array, front, spatial)) for array in (y, dy, dx)]


def run(emit, arrays, dynamic=False, backend=refbackend):
    with ir.Context(), ir.Location.unknown():
        module = ir.Module.create()
        shapes = [
            [ir.ShapedType.get_dynamic_size()] * a.ndim if dynamic else a.shape for a in arrays
        ]
        with ir.InsertionPoint(module.body):
            func.FuncOp.from_py_func(
                *(ir.RankedTensorType.get(s, ir.F32Type.get()) for s in shapes), name="main"
            )(emit)
        assert module.operation.verify() and "torch" not in str(module)
        load_dialects(module.context)  # The backends run passes of torch-mlir.
        return [result.view(np.float32) for result in backend.compile_module(module)(arrays)]


POOLS = [
    (Pool("max", "NCHW", kernel=(3, 2), stride=2, padding=((0, 2), (1, 0))), (2, 3, 7, 8)),
    (Pool("max", "NHWC", kernel=3, stride=(2, 3), padding="SAME"), (2, 8, 7, 3)),
    (Pool("max", "NCW", kernel=3, dilation=2, stride=2, padding=1, ceil_mode=True), (1, 2, 12)),
    (Pool("max", "NDHWC", output_size=(2, 3, 5)), (1, 5, 4, 3, 2)),
    (
        Pool("average", "NCHW4c", kernel=3, stride=2, padding="SAME", count_padding=True),
        (1, 2, 6, 7, 4),
    ),
    (
        Pool("average", "NCDHW", kernel=2, stride=(2, 1, 3), padding=1, ceil_mode=True),
        (1, 2, 4, 3, 6),
    ),
    (
        Pool("average", "NHWC", kernel=3, dilation=(2, 1), stride=2, padding=((2, 1), 0)),
        (1, 9, 6, 2),
    ),
    (Pool("average", "NCTDHW", kernel=2), (1, 2, 3, 3, 3, 4)),
    (Pool("max", "NDHWC", kernel=(2, 3, 3), padding=1), (1, 3, 4, 4, 24)),
    (Pool("average", "NCWH", kernel=4, stride=2, padding=1), (1, 48, 10, 12)),
    (Pool("average", "NHWC"), (2, 5, 6, 3)),
    (Pool("average", "CHWN", output_size=(3, 4)), (2, 7, 9, 3)),
]


@pytest.mark.parametrize("dynamic", [False, True], ids=["static", "dynamic"])
@pytest.mark.parametrize(("pool", "shape"), POOLS, ids=lambda value: getattr(value, "layout", ""))
def test_forward_backward_and_blend(pool, shape, dynamic):
    x = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    y, dy, dx = model(pool, x)

    def emit(x, dy):
        return [
            builder.emit(pool, x),
            builder.emit(pool, x, grad=dy),
            builder.emit(pool, x, alpha=2.0, beta=-0.5, y=dy),
            builder.emit(pool, x, grad=dy, alpha=0.5, beta=3.0, y=x),
        ]

    backend = iree if pool.layout == "NCHW4c" else refbackend
    wanted = [y, dx, 2 * y - 0.5 * dy, 0.5 * dx + 3 * x]
    for ours, theirs in zip(run(emit, [x, dy], dynamic, backend), wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)


def test_the_double_backward_of_an_average_is_its_forward():
    pool, shape = POOLS[5]
    g = np.random.default_rng(0).standard_normal(shape).astype(np.float32)
    _, dy, dx = model(pool, g)
    (ddy,) = run(lambda g: builder.emit(pool, g), [g])
    assert (ddy * dy).sum() == pytest.approx((g * dx).sum(), rel=1e-4)


def test_y_is_not_read_when_beta_is_zero():
    x, y = np.ones((1, 1, 4), np.float32), np.full((1, 1, 1), np.nan, np.float32)
    assert (
        run(lambda x, y: builder.emit(Pool("max", "NCW"), x, alpha=3.0, y=y), [x, y])[0].item() == 3
    )


JUNK_FIELDS = {
    "kind": ["min", None, ["max"]],
    "layout": ["NCHH", "NC", "nchw", "NCHW0c", "", None, 4],
    "kernel": [0, (2, 2, 2), (), 2.0, "33", b"\3\3", True, (2, None), 2**31, np.ones(2)],
    "stride": [-1, 0, None, (1,), {1, 2}],
    "dilation": [0, None, 1.5],
    "padding": [None, "FULL", "same", -1, (1, 1, 1, 1), ((1, 2, 3), 1), ((0, -1), 0), 0.5, False],
    "ceil_mode": [None, "false", 2],
    "count_padding": [None, "yes", 1.0],
    "output_size": [0, (2,), "2"],
    "unsigned": [None, [True]],
}


@pytest.mark.parametrize("field", JUNK_FIELDS)
def test_a_pool_refuses_a_junk_field_by_name(field):
    assert list(JUNK_FIELDS) == list(Pool.__dataclass_fields__)
    for junk in JUNK_FIELDS[field]:
        with pytest.raises(InvalidPoolingError, match=f"^{field} is .*, but"):
            Pool(**{"kind": "max", "layout": "NCHW", field: junk})


def test_a_pool_has_a_kernel_or_an_output_size():
    with pytest.raises(InvalidPoolingError, match="kernel and output_size are both given"):
        Pool("max", "NCHW", kernel=2, output_size=2)


def argument(bindings, kind="tensor<1x2x?x8xf32>"):
    """A function's argument and the module that holds it, in a context of their own."""
    module = bindings.Module.parse(f"func.func @f(%x: {kind}) {{ return }}", bindings.Context())
    return module.body.operations[0].regions[0].blocks[0].arguments[0], module


@contextmanager
def inside_a_function():
    x, module = argument(ir)
    with module.context, ir.Location.unknown(), ir.InsertionPoint.at_block_begin(x.owner):
        yield x, module


def emitted(pool, **options):
    with inside_a_function() as (x, module):
        builder.emit(pool, x, **options)
        return str(module)


def test_numpy_scalars_are_numbers():
    pool = Pool("average", "NCHW", np.int64(3), padding=[np.int32(1)] * 2, ceil_mode=np.True_)
    plain = Pool("average", "NCHW", 3, padding=1, ceil_mode=True)
    assert emitted(pool, alpha=np.float32(2)) == emitted(plain, alpha=2)


def test_an_op_stands_for_its_one_result():
    with inside_a_function():
        made = tensor.EmptyOp([1, 2, 8], ir.F32Type.get())
        assert builder.emit(Pool("max", "NCW", 3), made).type.shape == [1, 2, 6]


def test_the_iree_cpu_target_gives_the_linalg_of_the_cpu():
    pool = Pool("max", "NCHW", kernel=3)
    assert emitted(pool, target="iree-cpu") == emitted(pool) != emitted(pool, target="gpu")


GLOBAL = Pool("max", "NCHW")


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"pool": "max"}, InputError, "pool is a str"),
        ({"pool": Pool("max", "NCDHW")}, InvalidPoolingError, "rank 5"),
        ({"pool": Pool("max", "NCW16c")}, InvalidPoolingError, "[8], but the arguments call for"),
        ({"pool": Pool("max", "NCHW", 9)}, InvalidPoolingError, "smaller than the window"),
        ({"x": None}, InvalidPoolingError, "x is a NoneType"),
        ({"x": np.zeros((1, 2, 8, 8))}, InvalidPoolingError, "x is a ndarray"),
        ({"grad": 1.0}, InvalidPoolingError, "grad is a float"),
        ({"y": "zeros"}, InvalidPoolingError, "y is a str"),
        ({"alpha": None}, InvalidPoolingError, "alpha is None"),
        ({"alpha": 10**400}, InvalidPoolingError, "must be a finite number"),
        ({"beta": math.nan}, InvalidPoolingError, "beta is nan"),
        ({"beta": 1.0}, InvalidPoolingError, "y must be given"),
        ({"strategy": ["window"]}, InputError, "strategy is ['window']"),
        ({"target": None}, InputError, "target is None"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named_and_emits_nothing(arguments, error, message):
    with inside_a_function() as (x, module):
        before = str(module)
        with pytest.raises(error, match=re.escape(message)):
            builder.emit(**{"pool": GLOBAL, "x": x} | arguments)
        assert str(module) == before


@pytest.mark.parametrize("name", ["x", "grad", "y"])
@pytest.mark.parametrize(
    ("bindings", "cause"), [(iree_ir, "IREE's own Python bindings"), (ir, "another MLIR context")]
)
def test_a_value_from_elsewhere_is_refused_with_the_cause(name, bindings, cause):
    foreign, _keeps_it_alive = argument(bindings)
    with (
        inside_a_function() as (x, _),
        pytest.raises(InvalidPoolingError, match=f"{name} .*{cause}"),
    ):
        builder.emit(GLOBAL, **{"x": x, name: foreign})


def test_a_function_built_wholly_with_irees_bindings_is_refused_with_the_cause():
    x, module = argument(iree_ir)
    with (
        iree_ir.Location.unknown(module.context),
        iree_ir.InsertionPoint.at_block_begin(x.owner),
        pytest.raises(InvalidPoolingError, match="IREE's own Python bindings"),
    ):
        builder.emit(GLOBAL, x)


def test_there_must_be_an_insertion_point():
    x, _keeps_it_alive = argument(ir)
    with pytest.raises(InputError, match="nowhere to emit"):
        builder.emit(GLOBAL, x)
