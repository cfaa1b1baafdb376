"""A pool in a graph behaves as the ATen op does, whatever tensor really arrives."""

import copy
import pickle

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from test_functional import Subclass, channels_last, on_our_kernels
from torch import nn
from torch.nn import functional
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

import torch_mlir_pooling
from torch_mlir_pooling.backends.native.graph import replace_pooling
from torch_mlir_pooling.backends.native.launch import Runners
from torch_mlir_pooling.functional import watch_fallbacks


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def native(function, x):
    return torch_mlir_pooling.compile(Function(function), x)


def dynamo(function, x=None, **options):
    torch._dynamo.reset()
    return torch.compile(function, backend="mlir_pooling", options=options)


ROUTES = pytest.mark.parametrize("route", [native, dynamo])
POOL = nn.MaxPool2d(2)
IMAGE = torch.randn(2, 3, 6, 6, generator=torch.Generator().manual_seed(0))
CLIP = channels_last(torch.randn(2, 3, 6, 6, 6, generator=torch.Generator().manual_seed(0)))


@pytest.fixture
def op(exported_op):
    return copy.copy(exported_op)


@pytest.fixture(scope="module")
def exported_op():
    """The node of a graph, without the checks that a compiled model makes of its own inputs."""
    graph = torch.export.export(POOL, (IMAGE,)).graph_module
    assert len(replace_pooling(graph, strict=True)) == 1
    return next(node.target.__self__ for node in graph.graph.nodes if "native" in node.name)


@pytest.mark.parametrize(
    "change",
    [
        torch.Tensor.bfloat16,
        torch._neg_view,
        lambda x: torch._efficientzerotensor(x.shape),
        lambda x: x[:, :1].expand_as(x),
        lambda x: x[0, :, :4],
        lambda x: nn.Parameter(x),
    ],
    ids=["dtype", "negated", "zero", "expanded", "shape", "parameter"],
)
def test_another_tensor_runs_on_our_kernels(op, change):
    op.run(IMAGE)
    x = change(IMAGE)
    with on_our_kernels():
        (found,) = op.run(x)
    assert_close(found, POOL(x))
    assert found.requires_grad == x.requires_grad


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x.to("meta"),
        lambda x: torch._subclasses.FakeTensorMode().from_tensor(x),
        lambda x: x.as_subclass(Subclass),
        lambda x: TwoTensor(x, -x),
        lambda x: torch.quantize_per_tensor(x, 0.05, 128, torch.quint8),
    ],
    ids=["meta", "fake", "subclass", "wrapper", "quantized"],
)
def test_a_tensor_without_plain_memory_goes_to_pytorch(op, change):
    op.run(IMAGE)
    x = change(IMAGE)
    with watch_fallbacks() as fallbacks:
        (found,) = op.run(x)
    wanted = POOL(x)
    assert len(fallbacks) == 1
    assert (type(found), found.shape, found.dtype) == (type(wanted), wanted.shape, wanted.dtype)
    assert repr(found) == repr(wanted)


def test_transforms_and_tracers(op):
    def pool(x):
        return op.run(x)[0]

    pool(IMAGE)
    stack = torch.stack([IMAGE, -IMAGE])
    with on_our_kernels():
        found = torch.vmap(pool)(stack)
    assert_close(found, torch.vmap(POOL)(stack))
    assert_close(*(torch.func.grad(lambda x, f=f: f(x).sum())(IMAGE) for f in (pool, POOL)))
    assert_close(torch.func.functionalize(pool)(IMAGE), POOL(IMAGE))
    assert_close(torch.fx.experimental.proxy_tensor.make_fx(pool)(IMAGE)(-IMAGE), POOL(-IMAGE))


def test_autocast_that_begins_after_the_first_call():
    graph = torch.export.export(nn.MaxPool3d(2), (CLIP.bfloat16(),)).graph_module
    replace_pooling(graph, strict=True)
    assert graph(CLIP.bfloat16())[0].dtype == torch.bfloat16
    with torch.autocast("cpu"), on_our_kernels():
        (found,) = graph(CLIP.bfloat16())
    assert_close(found, functional.max_pool3d(CLIP.bfloat16().float(), 2))


def test_freed_storage_is_refused(op):
    x = IMAGE.clone()
    op.run(x)
    x.untyped_storage().resize_(x.nbytes - 1)
    with pytest.raises(torch_mlir_pooling.ExecutionError, match=r"max_pool2d.*freed or resized"):
        op.run(x)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda op: pickle.loads(pickle.dumps(op))])
def test_an_op_that_has_run_can_be_copied(op, duplicate):
    op.run(IMAGE)
    assert_close(duplicate(op).run(IMAGE)[0], POOL(IMAGE))


def test_bound_kernels_are_bounded(op):
    for batch in range(2 * Runners.LIMIT):
        op.run(torch.zeros(batch, 1, 6, 6))
    assert 0 < len(op._runners) <= Runners.LIMIT


@ROUTES
def test_autocast_inside_the_model(route):
    def function(x):
        with torch.autocast("cpu"):
            return functional.avg_pool3d(x, 2), functional.max_pool2d(x[0], 2)

    x = CLIP.bfloat16().contiguous()
    run = route(function, x)
    run(x)
    with on_our_kernels():
        found = run(x)
    assert_close(found, function(x))
    assert [result.dtype for result in found] == [torch.float32, torch.bfloat16]


@pytest.mark.parametrize("inductor", [False, True])
def test_a_negated_view_as_an_input(inductor):
    run = dynamo(POOL, inductor=inductor)
    assert_close(run(torch._neg_view(IMAGE)), POOL(-IMAGE))


def test_a_gradient_that_is_a_zero_tensor():
    x = IMAGE.clone().requires_grad_()
    assert_close(*(torch.autograd.grad(f(x).sgn().sum(), x) for f in (dynamo(POOL), POOL)))


@ROUTES
@pytest.mark.parametrize("name", ["avg_pool2d", "max_pool2d", "adaptive_avg_pool2d"])
def test_a_quantized_tensor_made_in_the_graph(route, name):
    def function(x):
        stored = torch.quantize_per_tensor(x, 0.05, 128, torch.quint8)
        return getattr(functional, name)(stored, 2).dequantize()

    reports = []
    options = {"on_report": reports.append, "inductor": name == "avg_pool2d"}
    run = native(function, IMAGE) if route is native else dynamo(function, **options)
    assert_close(run(IMAGE), function(IMAGE), rtol=0, atol=0)
    (entry,) = (reports[0] if reports else run.report).skipped
    assert "quantized tensor" in entry.reason


def test_results_and_gradients_have_the_strides_of_eager():
    def function(clip, image):
        values, indices = functional.max_pool3d(clip, 2, return_indices=True)
        return (
            functional.avg_pool3d(clip, 2),
            functional.adaptive_avg_pool3d(clip, 3),
            functional.adaptive_avg_pool3d(clip, 1),
            functional.adaptive_max_pool3d(clip, 3),
            functional.max_pool3d(clip[0], 2),
            functional.max_unpool3d(values, indices, 2),
            functional.avg_pool1d(image[..., 0], 3, 2, 1, True, False),
            functional.max_pool1d(image[..., 0].detach(), 2),
            functional.fractional_max_pool2d(image, 2, 3, _random_samples=samples),
            values,
        )

    samples = torch.rand(2, 3, 2)
    inputs = CLIP.clone().requires_grad_(), channels_last(IMAGE).requires_grad_()
    found, wanted = dynamo(function)(*inputs), function(*inputs)
    assert_close(found, wanted, check_stride=True)
    gradients = (torch.autograd.grad(sum(y.sum() for y in ys), inputs) for ys in (found, wanted))
    assert_close(*gradients)


@ROUTES
def test_views_see_the_strides_of_eager(route):
    def function(x):
        y = functional.avg_pool3d(x, 2)
        y.view(-1)[::2].mul_(2)
        return y, functional.adaptive_max_pool3d(x, 3).as_strided((9,), (2,))

    assert_close(route(function, CLIP)(CLIP), function(CLIP), check_stride=True)


@pytest.mark.parametrize("grad", [True, False])
def test_a_result_that_is_simply_returned_keeps_its_format(grad):
    def function(x):
        with torch.set_grad_enabled(grad):
            return functional.avg_pool3d(x, 2)

    assert_close(native(function, CLIP)(CLIP), channels_last(function(CLIP)), check_stride=True)


def test_a_saved_reshape_takes_another_layout():
    model = nn.Sequential(POOL, nn.Flatten())
    program = torch.export.export(model, (IMAGE,)).run_decompositions()
    assert_close(torch_mlir_pooling.compile(program)(channels_last(IMAGE)), model(IMAGE))


@pytest.mark.parametrize("writes", [False, True])
def test_fusing_quantization_never_crosses_a_write(writes):
    ops, parameters = torch.ops.quantized_decomposed, (0.05, 3, -128, 127, torch.int8)

    def function(x):
        stored = x.clone()
        real = ops.dequantize_per_tensor(stored, *parameters)
        if writes:
            stored.view(-1).zero_()
        return ops.quantize_per_tensor(functional.max_pool2d(real, 2), *parameters), stored

    x = (IMAGE * 30).to(torch.int8)
    run = native(function, x)
    assert_close(run(x), function(x))
    assert any("dequantize" in name for name in run.report[0].fused) is not writes


def test_a_relu_overwrites_only_what_nothing_else_reads():
    def function(x):
        shared = x + 1
        return POOL((x + 2).relu()), shared.relu() + shared, x.relu()

    x = IMAGE.clone()
    assert_close(dynamo(function)(x), function(IMAGE))
    assert_close(x, IMAGE)


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.ModuleList([nn.Identity(), nn.ModuleDict({"pool": nn.MaxPool2d(2)})])

    def forward(self, x):
        return self.features[1]["pool"](x)


def test_a_location_has_the_path_and_the_line_of_the_user():
    entries = list(torch_mlir_pooling.compile(Block(), IMAGE).report)
    for model in (Block(), torch_mlir_pooling.accelerate(Block())):
        run = dynamo(model, on_report=entries.extend)
        run(IMAGE.clone().requires_grad_()).sum().backward()
    line = Block.forward.__code__.co_firstlineno + 1
    assert [entry.location for entry in entries] == [f"features.1.pool ({__file__}:{line})"] * 5
