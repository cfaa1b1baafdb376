"""`functional`: PyTorch's results, strides, gradients and errors, from our kernels."""

import contextlib
import inspect

import pytest
import torch
from torch.nn import functional as theirs
from torch.testing import assert_close

from torch_mlir_pooling import ExecutionError
from torch_mlir_pooling import functional as ours
from torch_mlir_pooling.backends.native import changing_sizes, launch, operators


@contextlib.contextmanager
def on_our_kernels():
    with torch.profiler.profile() as profile, ours.watch_fallbacks() as fallbacks:
        yield
    names = {event.name for event in profile.events()}
    assert not fallbacks
    assert not [name for name in names if name.startswith("aten::") and "pool" in name]
    assert any(name.startswith("torch_mlir_pooling::") for name in names)


def channels_last(x):
    return x.movedim(1, -1).contiguous().movedim(-1, 1)


def call(module, name, x, *arguments, **named):
    torch.manual_seed(1)
    if "unpool" in name:
        plane = x[0, 0].numel()
        arguments = (2 * torch.arange(plane).view(x.shape[2:]).expand(x.shape), *arguments)
    results = getattr(module, name)(x, *arguments, **named)
    return results if isinstance(results, tuple) else (results,)


# The ranks share their kernels' code, so each family takes each rank with other arguments.
CALLS = [
    ("avg_pool1d", (3, 2, 1, True, False), {}),
    ("avg_pool2d", ([2, 3],), {"divisor_override": 5}),
    ("avg_pool3d", (2,), {}),
    ("max_pool1d", (2,), {}),
    ("max_pool1d_with_indices", ([2],), {}),
    ("max_pool2d", (2, None), {"return_indices": True}),
    ("max_pool3d", (2,), {}),
    ("adaptive_avg_pool1d", (1,), {}),
    ("adaptive_avg_pool2d", ((None, 4),), {}),
    ("adaptive_avg_pool3d", (1,), {}),
    ("adaptive_avg_pool3d", (3,), {}),
    ("adaptive_max_pool2d", (3,), {}),
    ("adaptive_max_pool3d_with_indices", (3,), {}),
    ("fractional_max_pool2d", (2,), {"output_ratio": (0.5, 0.6)}),
    ("fractional_max_pool3d_with_indices", (2, 3), {}),
    ("max_unpool1d", (2,), {"output_size": [13]}),
    ("max_unpool2d", (2,), {}),
    ("max_unpool3d", (2,), {}),
    ("lp_pool1d", (2, 2), {}),
    ("lp_pool2d", (float("-inf"), 2), {}),
    ("lp_pool3d", (2.0, 2), {}),
]


def example(name, **options):
    rank = int(name.partition("pool")[2][0])
    return torch.randn(2, 3, *[6] * rank, generator=torch.Generator().manual_seed(0), **options)


def test_every_pooling_function_is_there():
    names = {name for name in dir(theirs) if "pool" in name and not name.startswith("_")}
    assert set(ours.__all__) == {*names, "watch_fallbacks"}
    for name in names:
        # PyTorch hides the other signatures behind builtins and `*args`.
        if "indices" in name or "unpool" in name or "lp_" in name:
            found, wanted = (inspect.signature(getattr(m, name)).parameters for m in (ours, theirs))
            assert [(p.name, p.default) for p in found.values()] == [
                (p.name, p.default) for p in wanted.values()
            ]


@pytest.mark.parametrize(("name", "arguments", "named"), CALLS, ids=[c[0] for c in CALLS])
def test_values_strides_and_two_derivatives(name, arguments, named):
    def everything(module):
        x = channels_last(example(name))
        inference = call(module, name, x, *arguments, **named)
        training = call(module, name, x.requires_grad_(), *arguments, **named)
        (first,) = torch.autograd.grad(training[0].pow(3).sum(), x, create_graph=True)
        (second,) = torch.autograd.grad(first.square().sum(), x)
        return (*inference, *training), (first, second)

    with on_our_kernels():
        results, gradients = everything(ours)
    wanted_results, wanted_gradients = everything(theirs)
    assert_close(results, wanted_results, check_stride=True)
    assert_close(gradients, wanted_gradients, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("shape", [(2, 1, 4, 4), (1, 3, 2, 2), (0, 3, 4, 4), (3, 4, 4)])
def test_strides_where_a_size_is_one_or_zero(shape):
    x = channels_last(torch.randn(shape))
    assert_close(ours.avg_pool2d(x, 2), theirs.avg_pool2d(x, 2), check_stride=x.numel() > 0)


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "arguments"),
    [
        ("max_pool2d", (1, 2, 6, 6), torch.float32, (2.0,)),
        ("max_pool2d", (1, 2, 6, 6), torch.float32, (2, 2, 0, 1, 1)),
        ("max_pool2d", (1, 2, 6, 6), torch.float32, (2, 2, 2)),
        ("max_pool2d", (1, 2, 6, 6), torch.float32, ()),
        ("max_pool2d", (6, 6), torch.float32, (2,)),
        ("max_pool1d", (1, 2, 6), torch.int32, (2,)),
        ("avg_pool2d", (1, 2, 6, 6), torch.int32, (2,)),
        ("avg_pool2d", (1, 2, 6, 6), torch.float32, (2, [1, 1, 1, 1])),
        ("adaptive_avg_pool2d", (6, 6), torch.float32, ((1, 1),)),
        ("adaptive_max_pool2d", (1, 2, 6, 6), torch.int32, (2,)),
        ("fractional_max_pool2d", (1, 2, 6, 6), torch.float32, (2,)),
        ("max_unpool2d", (1, 2, 6, 6), torch.float32, (2, 2, 0, (20, 20))),
        ("lp_pool2d", (1, 2, 6, 6), torch.float32, (0, 2)),
    ],
)
def test_a_bad_call_gets_the_error_of_pytorch(name, shape, dtype, arguments):
    x, errors = torch.ones(shape, dtype=dtype), []
    ours.max_pool2d(torch.ones(1, 2, 6, 6), 2)
    for module in (ours, theirs):
        with pytest.raises((TypeError, ValueError, RuntimeError, IndexError)) as caught:
            call(module, name, x, *arguments)
        errors.append((caught.type, str(caught.value)))
    assert errors[0] == errors[1]


def test_a_stray_index_and_freed_storage_are_named():
    x = torch.ones(1, 2, 6, 6)
    with pytest.raises(ExecutionError, match="index 999 is out of range"):
        ours.max_unpool2d(x, torch.full(x.shape, 999), 2)
    ours.max_pool2d(x, 2)
    x.untyped_storage().resize_(0)
    with pytest.raises(ExecutionError, match="freed or resized"):
        ours.max_pool2d(x, 2)


@pytest.mark.parametrize(
    "context", [torch.inference_mode, lambda: torch.autocast("cpu")], ids=["inference", "autocast"]
)
@pytest.mark.parametrize("name", ["avg_pool3d", "max_pool2d"])
def test_inference_mode_and_autocast(name, context):
    x = example(name, requires_grad=True)
    dtype = torch.float32 if context is torch.inference_mode else torch.bfloat16
    with context():
        wanted = getattr(theirs, name)(x.to(dtype), 2)
        with on_our_kernels():
            found = getattr(ours, name)(x.to(dtype), 2)
    assert_close(found, wanted)
    if wanted.requires_grad:
        assert_close(*(torch.autograd.grad(y.sum(), x) for y in (found, wanted)))


@pytest.mark.parametrize("dimension", [0, 2])
@pytest.mark.parametrize("name", ["max_pool1d", "max_pool2d_with_indices", "fractional_max_pool2d"])
def test_vmap_and_its_gradient(name, dimension):
    x = torch.randn(2, 3, 2, 6, 6, requires_grad=True)
    named = {"output_size": 3, "_random_samples": torch.rand(3, 3, 2)} if "frac" in name else {}
    source = x[..., 0] if "1d" in name else x.transpose(1, 2 - dimension // 2)

    def run(module):
        results = torch.vmap(lambda item: call(module, name, item, 2, **named), dimension)(source)
        return results, torch.autograd.grad(results[0].square().sum(), x)

    with on_our_kernels():
        found = run(ours)
    assert_close(found, run(theirs))


def test_nested_vmap_with_an_input_that_is_not_mapped():
    x, fixed = torch.randn(2, 2, 3, 6, 6), torch.randn(3, 6, 6, requires_grad=True)

    def run(pool):
        result = torch.vmap(torch.vmap(lambda item: pool(item, 2) * pool(fixed, 2)))(x)
        return result, torch.autograd.grad(result.sum(), fixed)

    with on_our_kernels():
        found = run(ours.max_pool2d)
    assert_close(found, run(theirs.max_pool2d))


@pytest.mark.parametrize("name", ["max_pool1d", "avg_pool2d"])
def test_gradcheck(name):
    x = example(name, dtype=torch.float64)[:1, :1].requires_grad_()

    def pool(x):
        return getattr(ours, name)(x, 3, 2, 1)

    assert torch.autograd.gradcheck(pool, x, check_batched_grad=True, check_forward_ad=True)
    assert torch.autograd.gradgradcheck(pool, x, check_batched_grad=True)


class Subclass(torch.Tensor):
    pass


def with_tangent(pool, x):
    with torch.autograd.forward_ad.dual_level():
        return torch.autograd.forward_ad.unpack_dual(
            pool(torch.autograd.forward_ad.make_dual(x, x))
        )


@pytest.mark.parametrize(
    ("run", "reason"),
    [
        (lambda pool, x: pool(x.to("meta")), "on meta"),
        (lambda pool, x: pool(x.as_subclass(Subclass)), "Subclass"),
        (lambda pool, x: pool(x.to_mkldnn()).to_dense(), "not plain memory"),
        (lambda pool, x: torch.func.grad(lambda x: pool(x).sum())(x), "torch.func"),
        (with_tangent, "tangent"),
    ],
)
def test_what_goes_to_pytorch_is_listed(run, reason):
    x = example("max_pool2d")
    with ours.watch_fallbacks() as fallbacks:
        found = run(lambda x: ours.max_pool2d(x, 2), x)
    assert_close(found, run(lambda x: theirs.max_pool2d(x, 2), x))
    (entry,) = fallbacks
    assert entry.op == "max_pool2d" and reason in entry.reason and __file__ in entry.location


@pytest.fixture
def kernels(monkeypatch):
    """The distinct problems that are bound from now on."""
    problems, kernel_for = set(), launch.kernel_for
    monkeypatch.setattr(launch, "kernel_for", lambda p, *a: problems.add(p) or kernel_for(p, *a))
    monkeypatch.setattr(operators, "_runners", launch.Runners())
    changing_sizes._seen_with.cache_clear()
    return problems


@pytest.mark.parametrize(
    "pool",
    [
        lambda module, x: module.max_pool2d(x, 2),
        lambda module, x: module.avg_pool2d(x, x.shape[2:]),
        lambda module, x: module.adaptive_avg_pool1d(x[0], x.shape[-1] // 3),
    ],
    ids=["size", "kernel", "output"],
)
def test_changing_sizes_share_a_kernel(pool, kernels):
    for width in range(20, 320):
        x = torch.randn(1, 2, 5, width)
        assert_close(pool(ours, x), pool(theirs, x))
    assert 5 <= len(kernels) <= 6
    assert len(operators._runners) <= launch.Runners.LIMIT


def test_a_size_that_keeps_coming_back_gets_its_own_kernel(kernels, monkeypatch):
    monkeypatch.setattr(changing_sizes, "_ELEMENTS_PER_COMPILATION", 1000)
    for width in [20, 21, 22, 23, 24, *[25] * 6]:
        x = torch.randn(1, 2, 5, width)
        assert_close(ours.max_pool2d(x, 2), theirs.max_pool2d(x, 2))
    assert len(kernels) == 6


def test_an_input_may_be_written_before_the_backward_pass():
    def gradient(pools):
        x = torch.arange(96.0).view(2, 3, 4, 4).requires_grad_()
        values, indices = pools.max_pool2d(x, 2, return_indices=True)
        unpooled = pools.max_unpool2d(values, indices, 2)
        mean = pools.adaptive_avg_pool2d(values, 1)
        values.add_(1)
        return torch.autograd.grad(unpooled.sum() + mean.sum(), x)[0]

    with ours.watch_fallbacks() as fallbacks:
        assert torch.equal(gradient(ours), gradient(theirs))
    assert not fallbacks
