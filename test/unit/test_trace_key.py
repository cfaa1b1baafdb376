"""Calls that differ from the examples in ways that export does not record."""

import pytest
import torch
from small_models import Model, assert_same_call, both_kinds_of_backend, compiled_and_eager
from torch import nn
from torch.nn.functional import avg_pool3d, max_pool2d
from torch.testing import assert_close
from torch.testing._internal.two_tensor import TwoTensor

from torch_mlir_pooling import InputError, PoolingError, compile

HALF = {"atol": 0.03, "rtol": 0.03}


def mixed(self, x):
    y = self.linear(x)
    return max_pool2d(y[0], 2), avg_pool3d(y, 2), x.to(y.dtype)


@both_kinds_of_backend
@pytest.mark.parametrize("compiled_under_autocast", [False, True])
def test_autocast_is_that_of_the_call(backend, compiled_under_autocast):
    model = Model(mixed, linear=nn.Linear(4, 4), dropout=nn.Dropout()).eval()
    x = torch.randn(1, 2, 2, 4, 4)
    with torch.autocast("cpu", enabled=compiled_under_autocast):
        compiled, eager = compiled_and_eager(model, x, backend=backend, pools=2)
    for enabled in (True, False, True):
        with torch.autocast("cpu", enabled=enabled):
            assert_same_call(compiled, eager, x, **HALF)


@both_kinds_of_backend
def test_autocast_of_an_exported_program_and_inside_a_model(backend):
    def forward(self, x):
        with torch.autocast("cpu"):
            return avg_pool3d(x, 2)

    x = torch.randn(1, 2, 2, 4, 4).bfloat16()
    assert_same_call(*compiled_and_eager(Model(forward), x, backend=backend), x)
    compiled = compile(torch.export.export(nn.AvgPool3d(2), (x,)), backend=backend)
    with torch.autocast("cpu"):
        assert_same_call(compiled, nn.AvgPool3d(2), x)


def by_address(self, x):
    values, _ = max_pool2d(x, 2, return_indices=True)
    return values[1].as_strided((3, 3), (1, 2)), x.as_strided((3,), (2,))


def write_by_address(self, x):
    pooled = max_pool2d(x, 2)
    pooled.as_strided((3, 2), (5, 1), 1).mul_(2)
    return pooled


def through_contiguous(self, x):
    pooled = max_pool2d(x, 2)
    pooled.contiguous().mul_(2)
    return pooled


def through_reshape(self, x):
    x.reshape(-1).add_(1)
    return max_pool2d(x, 2)


def by_asking(self, x):
    return max_pool2d(x if x.is_contiguous() else -x, 2)


@both_kinds_of_backend
@pytest.mark.parametrize(
    "forward", [by_address, write_by_address, through_contiguous, through_reshape, by_asking]
)
def test_what_observes_strides_sees_those_of_the_call(backend, forward):
    x = torch.randn(2, 3, 4, 4)
    compiled, eager = compiled_and_eager(Model(forward), x, backend=backend)
    for layout in (torch.channels_last, torch.contiguous_format):
        assert_same_call(compiled, eager, x.contiguous(memory_format=layout))


def test_as_strided_keeps_its_layout_through_decompositions_and_dynamic_sizes():
    def forward(self, x):
        x[0].sub_(1)
        return max_pool2d(x, 2).as_strided((2, 2), (2, 1))

    x, wider = (torch.randn(1, 3, 4, n).to(memory_format=torch.channels_last) for n in (4, 6))
    compiled, eager = compiled_and_eager(
        Model(forward), x, backend="refbackend", dynamic_shapes=({3: torch.export.Dim.AUTO},)
    )
    assert_same_call(compiled, eager, x)
    assert_same_call(compiled, eager, wider)


def test_a_model_that_cannot_observe_strides_is_compiled_once():
    model = nn.Sequential(nn.Conv2d(3, 3, 1), nn.ReLU(True), nn.MaxPool2d(2), nn.Flatten())
    x = torch.randn(2, 3, 4, 4)
    compiled, eager = compiled_and_eager(model, x)
    assert_same_call(compiled, eager, x.contiguous(memory_format=torch.channels_last))
    assert len(compiled._variants._compiled) == 1


@both_kinds_of_backend
@pytest.mark.filterwarnings("ignore:The PyTorch API of nested")
def test_unusual_tensors(backend):
    x = torch.randn(2, 3, 4, 4)
    compiled = compile(nn.MaxPool2d(2), x, backend=backend)
    for tensor in (x, torch._neg_view(x), torch._efficientzerotensor(x.shape), nn.Parameter(x)):
        assert_close(compiled(tensor), max_pool2d(tensor.detach().clone(), 2))
    freed = x.clone()
    freed.untyped_storage().resize_(0)
    for tensor, message in (
        (torch._subclasses.FakeTensorMode().from_tensor(x), "is a FakeTensor"),
        (TwoTensor(x, x), "is a TwoTensor"),
        (torch.nested.nested_tensor(list(x)), "is a nested tensor"),
        (x.to_sparse(), "sparse_coo"),
        (x.numpy(), "is a ndarray, but must be a tensor"),
    ):
        with pytest.raises(InputError, match=message):
            compiled(tensor)
    with pytest.raises(InputError, match=r"example is a torch\.sparse_coo"):
        compile(nn.ReLU(), x.to_sparse(), backend=backend)
    with pytest.raises(PoolingError, match="storage"):
        compiled(freed)


def test_a_tensor_is_not_taken_for_its_contiguous_copy():
    class Both(nn.Module):
        def forward(self, x):
            # The tracer believes that this result is contiguous, and eager's is not.
            pooled = torch.nn.functional.max_pool3d(x[..., :5], 2)
            copy = pooled.contiguous()
            return pooled.neg_(), copy

    x = torch.randn(2, 3, 4, 6, 8).to(memory_format=torch.channels_last_3d)
    compiled = compile(Both(), x)
    assert len(compiled.report) == 1
    assert_close(compiled(x), Both()(x), check_stride=True)
