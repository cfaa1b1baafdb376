"""`torch_mlir_pooling.fx` as a replacement for `torch_mlir.fx`."""

import inspect
import re

import pytest
import torch
import torch_mlir.fx
from small_models import Model
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch_mlir.extras.fx_importer import FxImporterHooks

from torch_mlir_pooling import InputError, fx, lower_pooling
from torch_mlir_pooling.backends import refbackend
from torch_mlir_pooling.backends.iree.compiler import compile_module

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
            if p.name != "pooling_target"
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


def test_a_buffer_that_is_not_persistent():
    model = Model(lambda self, x: nn.functional.max_pool2d(x - self.mean, 2))
    model.register_buffer("mean", torch.randn(1, 2, 1, 1), persistent=False)
    program = torch.export.export(model, (X,))
    assert "linalg.generic" in str(fx.export_and_import(program, output_type="linalg-on-tensors"))
    assert "tosa.max_pool2d" in str(fx.export_and_import(program, output_type="tosa"))
    assert "mean" not in program.state_dict


@pytest.mark.parametrize("target", ["cpu", "gpu", "iree-cpu"])
def test_no_infinity_is_emitted_where_none_is_allowed(target):
    def forward(self, x):
        pool = nn.functional.max_pool2d
        kinds = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
        return [pool(x.to(kind), 3, 2, 1) for kind in kinds], pool(x, 13, 1, 6, return_indices=True)

    program = torch.export.export(Model(forward), (torch.randn(1, 16, 32, 32),))
    for allowed in (True, False):
        module = fx.export_and_import(
            program, output_type="torch", allow_non_finites=allowed, pooling_target=target
        )
        # MLIR prints an infinity as its bits.
        assert bool(re.search(r"0x[7F](C00|F80|F800000|FF0{13})\b", str(module))) == (
            # On IREE a max compares bits, and starts from an integer.
            allowed and target != "iree-cpu"
        )


def test_a_kernel_without_infinities_is_right_for_finite_inputs():
    model, x = nn.MaxPool2d(3, 2, 1), -1e30 * torch.rand(1, 16, 32, 32)
    module = fx.export_and_import(
        model,
        x,
        output_type="linalg-on-tensors",
        allow_non_finites=False,
        pooling_target="iree-cpu",
    )
    assert "flow.dispatch" in str(module)
    (values,) = compile_module(module)([x.numpy()])
    assert torch.equal(torch.from_numpy(values).view(x.dtype), model(x))


@pytest.mark.parametrize("verbose", [False, True])
def test_the_pooling_target(verbose, capsys):
    x = torch.randn(1, 64, 56, 56)
    options = {"output_type": "linalg-on-tensors", "verbose": verbose, "pooling_target": "iree-cpu"}
    stateless = make_fx(nn.MaxPool2d(3, 2), tracing_mode="fake")(x)
    for module in (
        fx.export_and_import(nn.MaxPool2d(3, 2), x, **options),
        fx.stateless_fx_import(stateless, **options),
    ):
        assert "flow.dispatch" in str(module) and "torch." not in str(module)
    assert ("LINALG Backend IR" in capsys.readouterr().out) == verbose
    with pytest.raises(InputError, match="target is 'tpu'"):
        fx.export_and_import(nn.MaxPool2d(2), x, pooling_target="tpu")


@pytest.mark.parametrize("rank", [2, 3])
def test_a_window_with_indices_that_is_the_whole_dynamic_plane(rank):
    pool = getattr(torch.ops.aten, f"max_pool{rank}d_with_indices")
    model, x = (
        Model(lambda self, x: pool(x, [4] * rank, [1] * rank)),
        torch.randn(2, 3, *[4] * rank),
    )
    shapes = (dict.fromkeys(range(x.dim()), torch.export.Dim.AUTO),)
    module = fx.export_and_import(model, x, output_type="linalg-on-tensors", dynamic_shapes=shapes)
    values, _ = refbackend.compile_module(module)([x.numpy()])
    assert torch.equal(torch.from_numpy(values).view(x.dtype), model(x)[0])


def test_a_pool_is_located_by_its_module_and_the_line_that_calls_it():
    model = Model(lambda self, x: self.features(x), features=network())
    locations = [entry.location for entry in lower_pooling(fx.export_and_import(model, X))]
    assert len(locations) == 3
    for number, location in enumerate(locations, 2):
        assert f"features.{number}" in location and "small_models.py:" in location
