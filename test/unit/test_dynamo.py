"""The `torch.compile` backend, found through its entry point."""

import copy
import shutil
from pathlib import Path

import pytest
import torch
from torch import nn
from torch._dynamo.utils import counters
from torch._inductor import compile_fx
from torch._inductor.runtime.cache_dir_utils import cache_dir
from torch._inductor.utils import fresh_cache
from torch.nn import functional

from torch_mlir_pooling.backends.native import custom_op


@pytest.fixture
def lowered():
    torch._dynamo.reset()
    torch.manual_seed(0)
    return []


def compiled(model, lowered, dynamic=None, **options):
    return torch.compile(
        model,
        backend="mlir_pooling",
        dynamic=dynamic,
        options={"on_report": lowered.extend, **options},
    )


def network():
    return nn.Sequential(
        nn.Conv3d(2, 4, 3, padding=1),
        nn.ReLU(inplace=True),
        nn.MaxPool3d(3, 2, 1),
        nn.AvgPool3d(2, 1),
        nn.AdaptiveMaxPool3d(2),
        nn.AdaptiveAvgPool3d(1),
        nn.Flatten(),
        nn.Linear(4, 3),
    )


def test_training_has_the_losses_of_eager(lowered):
    def losses(model, run):
        optimizer, found = torch.optim.SGD(model.parameters(), lr=0.1), []
        for _ in range(20):
            optimizer.zero_grad()
            found.append(functional.cross_entropy(run(clips), labels))
            found[-1].backward()
            optimizer.step()
        return torch.stack(found).detach()

    clips, labels, model = torch.randn(4, 2, 8, 12, 12), torch.randint(0, 3, (4,)), network()
    twin = copy.deepcopy(model)
    ours = compiled(twin, lowered)
    torch.testing.assert_close(losses(twin, ours), losses(model, model))
    assert [entry.op.endswith("backward") for entry in lowered] == [False] * 4 + [True] * 3
    with torch.profiler.profile() as profile:
        ours(clips).sum().backward()
    assert not [
        event.name
        for event in profile.events()
        if event.name.startswith("aten::") and "pool" in event.name
    ]


@torch.no_grad()
def test_dynamic_shapes_and_graph_breaks(lowered):
    def broken(x):
        x = functional.max_pool2d(x, 3, 2, 1, ceil_mode=True)
        torch._dynamo.graph_break()
        return functional.avg_pool1d(x.flatten(2), 2)

    ours = compiled(broken, lowered, dynamic=True)
    for shape in ((2, 3, 16, 20), (4, 5, 32, 44), (3, 2, 20, 60)):
        x = torch.randn(shape)
        torch.testing.assert_close(ours(x), broken(x))
    assert len(lowered) == 2


def test_autocast_and_channels_last(lowered):
    model = nn.Sequential(nn.Conv2d(3, 8, 3), nn.MaxPool2d(2), nn.AvgPool2d(3, 1, 1))
    x = torch.randn(2, 3, 14, 14).contiguous(memory_format=torch.channels_last).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        ours, theirs = compiled(model, lowered)(x), model(x)
    assert (ours.dtype, ours.stride()) == (torch.bfloat16, theirs.stride())
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y.sum(), x)[0] for y in (ours, theirs)]
    torch.testing.assert_close(*gradients, rtol=0.05, atol=0.05)
    assert len(lowered) == 4


def test_another_device_stays_with_pytorch(lowered):
    assert compiled(nn.MaxPool2d(2), lowered)(torch.empty(1, 1, 4, 4, device="meta")).shape == (
        1,
        1,
        2,
        2,
    )
    assert not lowered


def test_the_rest_can_go_to_inductor_and_its_cache(lowered):
    def function(x):
        return functional.adaptive_avg_pool2d(functional.max_pool2d(x, 3, 2, 1), (3, 2))

    def check(run):
        for shape in ((2, 3, 11, 13), (4, 5, 17, 9)):
            x = torch.randn(shape, requires_grad=True)
            found, wanted = run(x), function(x)
            torch.testing.assert_close(found, wanted)
            torch.testing.assert_close(
                *(torch.autograd.grad(y.square().sum(), x) for y in (found, wanted))
            )

    def cache_hits_of_a_new_start():
        torch._dynamo.reset()
        custom_op._op_for.cache_clear()
        counters.clear()
        check(compiled(function, lowered, dynamic=True, inductor=True))
        return counters["aot_autograd"]["autograd_cache_hit"]

    with fresh_cache():
        assert [cache_hits_of_a_new_start() for _ in range(2)] == [0, 1]
        shutil.rmtree(Path(cache_dir(), "mlir_pooling"))
        cache_hits_of_a_new_start()
    assert len(lowered) == 12 and lowered[:4] == lowered[4:8] == lowered[8:]


def test_plain_inductor_does_not_get_our_cached_graph(lowered):
    # Inductor leaves this op to ATen, which spares the test a C++ compiler's time.
    pool, x = nn.AdaptiveMaxPool3d(3), torch.randn(1, 2, 4, 5, 7)
    with fresh_cache():
        for backend, options in [("mlir_pooling", {"inductor": True}), ("inductor", None)] * 2:
            torch._dynamo.reset()
            run = torch.compile(pool, backend=backend, options=options)
            run(x)
            with torch.profiler.profile() as profile:
                torch.testing.assert_close(run(x), pool(x))
            is_ours = any("mlir_pooling" in event.name for event in profile.events())
            assert is_ours == (backend == "mlir_pooling")


@pytest.mark.parametrize(
    "setting", [{"mode": "max-autotune"}, {"options": {"inductor": True, "max-autotune": True}}]
)
def test_settings_reach_inductor(setting, monkeypatch):
    def compile_fx_inner(graph, *arguments, **named):
        seen.append(torch._inductor.config.max_autotune)
        return original(graph, *arguments, **named)

    seen, original = [], compile_fx.compile_fx_inner
    monkeypatch.setattr(compile_fx, "compile_fx_inner", compile_fx_inner)
    torch._dynamo.reset()
    pool, x = nn.MaxPool2d(2), torch.randn(1, 2, 4, 4)
    with fresh_cache():
        run = torch.compile(pool, backend="mlir_pooling", **setting)
        torch.testing.assert_close(run(x), pool(x))
    assert seen == [True]


@pytest.mark.parametrize(
    ("setting", "complaint"),
    [
        ({"mode": "hasty"}, "Inductor refuses a setting: .*hasty"),
        ({"options": {"inductor": True, "fast": 1}}, "Inductor refuses a setting: .*fast"),
        ({"options": {"fast": 1}}, "no option 'fast'"),
    ],
)
def test_an_unknown_setting_is_named(setting, complaint):
    torch._dynamo.reset()
    pool = torch.compile(nn.MaxPool2d(2), backend="mlir_pooling", **setting)
    with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match=complaint):
        pool(torch.randn(1, 2, 4, 4))
