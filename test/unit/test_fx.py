"""`torch_mlir_pooling.fx` as a replacement for `torch_mlir.fx`."""

import inspect
import re

import pytest
import torch
import torch_mlir.fx
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch_mlir.extras.fx_importer import FxImporterHooks

from torch_mlir_pooling import fx, lower_pooling

X = torch.randn(1, 2, 8, 8)


def network():
    return nn.Sequential(
        nn.Conv2d(2, 3, 1),
        nn.ReLU(True),
        nn.MaxPool2d((2,)),
        nn.AdaptiveAvgPool2d(3),
        nn.AdaptiveAvgPool2d(1),
    )


@pytest.mark.parametrize("name", ["export_and_import", "stateless_fx_import"])
def test_the_signatures_are_those_of_torch_mlir(name):
    def parameters(module):
        return [
            (p.name, p.kind, p.default)
            for p in inspect.signature(getattr(module, name)).parameters.values()
        ]

    assert parameters(fx) == parameters(torch_mlir.fx)


@pytest.mark.parametrize("decomposed", [False, True])
def test_pooling_survives_into_raw_output(decomposed):
    program = torch.export.export(network(), (X,))
    assert (
        len(
            lower_pooling(
                fx.export_and_import(program.run_decompositions() if decomposed else program)
            )
        )
        == 3
    )


def test_a_mean_that_the_user_wrote_is_left_alone():
    class Mean(nn.Module):
        def forward(self, x):
            return x.mean([-1, -2], True)

    assert len(lower_pooling(fx.export_and_import(Mean(), X))) == 0


@pytest.mark.parametrize("output_type", ["torch", "linalg-on-tensors"])
def test_later_output_types_have_our_lowering(output_type):
    stateless = make_fx(lambda x: nn.functional.max_pool2d(x, 2), tracing_mode="fake")(X)
    for module in (
        fx.export_and_import(network(), X, output_type=output_type, func_name="net"),
        fx.stateless_fx_import(stateless, output_type=output_type, model_name="net"),
    ):
        text = str(module)
        assert "@net" in text and "fastmath<nsz>" in text and "pool" not in text


def test_tosa_output_is_left_to_torch_mlir():
    assert "tosa.max_pool2d" in str(fx.export_and_import(nn.MaxPool2d(2), X, output_type="tosa"))


def test_weights_are_imported_as_torch_mlir_does_and_hooks_are_heard():
    class Listener(FxImporterHooks):
        def resolve_literal(self, importer, literal, info):
            heard.append(literal)

    def blobs(module):
        return sorted(re.findall(r'"0x[0-9A-F]{8}([0-9A-F]+)"', str(module)))

    model, heard = nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last), []
    ours = fx.export_and_import(model, X, hooks=Listener())
    assert len(blobs(ours)) == 2 and blobs(ours) == blobs(torch_mlir.fx.export_and_import(model, X))
    assert any(literal is model.weight for literal in heard)
