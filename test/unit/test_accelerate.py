"""`accelerate`: the model runs on our kernels, and is still the model that it was."""

import copy
import io

import pytest
import torch
from test_functional import on_our_kernels
from torch import nn
from torch.testing import assert_close

from torch_mlir_pooling import InputError, accelerate


class Renamed(nn.MaxPool2d):
    pass


class Doubled(nn.MaxPool2d):
    def forward(self, x):
        return 2 * super().forward(x)


def network():
    torch.manual_seed(0)
    return nn.Sequential(nn.Conv2d(2, 3, 1), Renamed(2), nn.AdaptiveAvgPool2d(1))


X = torch.randn(2, 2, 6, 6)
POOLING_CLASSES = [getattr(nn, name) for name in dir(nn) if "pool" in name.lower()]


@pytest.mark.parametrize("kind", POOLING_CLASSES)
def test_every_pooling_module(kind):
    name = kind.__name__
    arguments = (2, 2) if name.startswith(("LP", "Fractional")) else (2,)
    inputs = [torch.randn(2, 3, *[6] * int(name[-2]))]
    if "Unpool" in name:
        inputs.append(
            torch.arange(inputs[0][0, 0].numel()).view(inputs[0].shape[2:]).expand_as(*inputs)
        )
    torch.manual_seed(0)
    wanted = kind(*arguments)(*inputs)
    torch.manual_seed(0)
    with on_our_kernels():
        found = accelerate(kind(*arguments))(*inputs)
    assert_close(found, wanted)


@pytest.mark.filterwarnings("error:accelerate found")
def test_hooks_state_and_later_changes_hold():
    model, seen = network(), []
    model[1].register_forward_hook(lambda module, inputs, output: seen.append(output.shape))
    assert accelerate(accelerate(model)) is model and type(model[1]) is Renamed
    assert_close(model.state_dict(), network().state_dict())
    model[1].stride = 1
    with on_our_kernels():
        model(X).sum().backward()
    assert seen == [(2, 3, 5, 5)]


def saved_and_loaded(model):
    file = io.BytesIO()
    torch.save(model, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, saved_and_loaded])
def test_a_copy_is_accelerated_and_independent(duplicate):
    model = accelerate(network())
    twin, wanted = duplicate(model), network()(X)
    model[1].kernel_size = 3
    with on_our_kernels():
        assert_close(twin(X), wanted)


def test_a_forward_of_its_own_is_left_alone():
    with pytest.warns(UserWarning, match="no pooling module to change in this Doubled"):
        assert "forward" not in vars(accelerate(Doubled(2)))
    with pytest.raises(InputError, match=r"model is a function, but must be an nn\.Module"):
        accelerate(network)


def dynamo_graph(model):
    graphs = []
    torch._dynamo.reset()
    torch.compile(model, backend=lambda graph, _: graphs.append(graph) or graph, fullgraph=True)(X)
    return graphs[0].code


@pytest.mark.filterwarnings("ignore:.*torch.jit.*deprecated")
@pytest.mark.parametrize("whole", [True, False])
@pytest.mark.parametrize(
    "trace",
    [
        lambda model: torch.export.export(model, (X,)).graph_module.code,
        lambda model: torch.export.export(model, (X,), strict=True).graph_module.code,
        lambda model: torch.fx.experimental.proxy_tensor.make_fx(model)(X).code,
        lambda model: torch.fx.symbolic_trace(model).code,
        lambda model: str(torch.jit.trace(model, X).inlined_graph),
        dynamo_graph,
    ],
    ids=["export", "strict export", "make_fx", "symbolic_trace", "jit.trace", "dynamo"],
)
def test_tracers_see_the_ordinary_ops(trace, whole):
    text = trace(accelerate(network() if whole else nn.MaxPool2d(2)))
    assert "max_pool2d" in text and "mlir_pooling" not in text
