"""A model that changes after it was compiled, by its own calls or by its owner."""

import collections
import copy
import functools
import subprocess
import types

import numpy as np
import pytest
import torch
from small_models import Model, both_kinds_of_backend
from torch import nn
from torch.export import Dim
from torch.nn.functional import avg_pool1d
from torch.testing import assert_close

from torch_mlir_pooling import ExecutionError, InputError, compile, load
from torch_mlir_pooling.backends.native import launch

pytestmark = pytest.mark.filterwarnings("ignore:The tensor attribute")
X = torch.randn(2, 2, 8)


def with_attributes(forward, **attributes):
    model = Model(forward)
    vars(model).update(attributes)
    return model


def counts(self, x):
    self.calls += 1
    self.state += 1
    return x * self.state


def warms_up(self, x):
    self.state += 1
    return x if self.state < 1000 else -x


def remembers(self, x):
    last, self.state = self.state, x
    return x if last is None else x + last


def delays(self, x):
    self.state.append(x)
    return self.state[0] if len(self.state) == 5 else x


def counts_within(self, x):
    self.state.step += 1
    return x * self.state.step


@pytest.mark.parametrize(
    ("forward", "state"),
    [
        (counts, 0),
        (warms_up, 0),
        (remembers, None),
        (delays, collections.deque(maxlen=5)),
        (counts_within, types.SimpleNamespace(step=0)),
    ],
)
def test_python_state_that_changes_results_is_refused(forward, state):
    model = nn.Sequential(with_attributes(forward, state=copy.deepcopy(state), calls=0))
    with pytest.raises(InputError, match=r"keeps state in self\.0\.state, but.*register_buffer"):
        compile(model, X)
    assert (model[0].state, model[0].calls) == (state, 0)


def test_state_in_the_class_is_refused():
    class Shared(nn.Module):
        count, seen = 0, []

        def forward(self, x):
            type(self).count += 1
            self.seen.append(1)
            return x * type(self).count + len(self.seen)

    with pytest.raises(InputError, match=r"keeps state in self\.count and self\.seen, but"):
        compile(Shared(), X)
    assert (Shared.count, Shared.seen) == (0, [])


def test_python_state_that_changes_no_result_is_harmless():
    def forward(self, x):
        self.calls += 1
        if self.calls % 4 == 0:
            self.log.append(self.calls)
        if self.ramp is None:
            self.ramp = torch.arange(4.0)
        self.features = avg_pool1d(x, 2)
        return self.features + self.ramp

    model = with_attributes(forward, calls=0, log=[], ramp=None)
    compiled = compile(model, X)
    report = compiled.report
    for _ in range(3):
        assert_close(compiled(X), model(X))
        model.unread = object()
    assert compiled.report is report


@both_kinds_of_backend
def test_a_change_of_mode_is_followed(backend):
    model = nn.Sequential(nn.BatchNorm1d(2), nn.AvgPool1d(2))
    compiled, eager = compile(model, X, backend=backend), copy.deepcopy(model)
    for is_training in (True, False, True, False):
        model.train(is_training), eager.train(is_training)
        assert_close(compiled(X), eager(X).detach())
    assert_close(model.state_dict(), eager.state_dict())


def test_settings_layers_and_hooks_are_followed():
    def forward(self, x):
        return self.layers(x) * self.scale * self.config.gains[0]

    model = Model(forward, layers=nn.Sequential(nn.AvgPool1d(2)))
    model.scale, model.config = 2, types.SimpleNamespace(gains=[1.0])
    compiled = compile(model, X)
    for change in (
        lambda: setattr(model, "scale", 3),
        lambda: model.config.gains.insert(0, 5.0),
        lambda: setattr(model.layers[0], "kernel_size", (3,)),
        lambda: model.layers.append(nn.ReLU()),
        lambda: model.layers.register_forward_hook(lambda module, inputs, y: y + 1),
    ):
        change()
        assert_close(compiled(X), model(X))


def test_native_reads_the_models_own_weights():
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.AvgPool1d(2)).eval()
    compiled = compile(model, X)
    report, twin, before = compiled.report, copy.deepcopy(compiled), model(X).detach()
    model.load_state_dict({name: w + 1 for name, w in model.state_dict().items()}, assign=True)
    assert_close(compiled(X), model(X).detach())
    model[0].weight.data = torch.randn(2, 2, 1)
    assert_close(compiled(X), model(X).detach())
    assert compiled.report is report
    assert_close(twin(X), before)
    model[0].bias = None
    assert_close(compiled(X), model(X).detach())


def add_up(self, x):
    self.total = self.total + avg_pool1d(x, 2)
    return self.total


@both_kinds_of_backend
def test_a_buffer_that_is_assigned_anew(backend):
    model, zeros = Model(add_up, total=torch.ones(2, 2, 4)), torch.zeros(2, 2, 4)
    compiled = compile(model, X, backend=backend)
    for _ in range(2):
        model.total = zeros
        assert_close([compiled(X), compiled(X)], [avg_pool1d(X, 2), 2 * avg_pool1d(X, 2)])
    assert_close(model.total, 2 * avg_pool1d(X, 2))


def test_compiled_code_has_one_set_of_weights():
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.Dropout(0), nn.AvgPool1d(2))
    shapes = ({0: Dim("batch", min=2)},)
    compiled = compile(model, X, backend="refbackend", dynamic_shapes=shapes)
    wanted = model(X).detach()
    model[0].weight.data += 1
    model[0].bias = nn.Parameter(torch.ones(2))
    assert_close(compiled(X[:1]), wanted[:1])
    model.eval()
    assert_close(compiled(X), wanted)
    model[0] = nn.Conv1d(2, 3, 1)
    with pytest.raises(InputError, match=r"0\.weight was \[2, 2, 1\].*compile the model again"):
        compiled(X)


def test_compiled_code_ignores_a_conversion_of_the_model():
    model = nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.AvgPool1d(2)).eval()
    compiled = compile(model, X, backend="refbackend", verify=False)
    wanted = model.double()(X.double()).detach()
    assert_close(compiled(X), wanted.float())


def test_a_saved_file_takes_a_batch_of_one_after_channels_last_examples(tmp_path):
    model = nn.Sequential(nn.Conv2d(3, 4, 1), nn.MaxPool2d(2), nn.Flatten())
    x = torch.randn(2, 3, 4, 4).to(memory_format=torch.channels_last)
    compile(model, x, backend="iree", dynamic_shapes=({0: Dim("n")},)).save(tmp_path / "m.vmfb")
    assert_close(load(tmp_path / "m.vmfb")(x[:1]), model(x[:1]).detach())


def test_random_ops_follow_the_seed_and_differ_between_loads(tmp_path):
    compiled = compile(Model(lambda self, x: x + torch.rand_like(x)), X, backend="iree")
    compiled.save(path := tmp_path / "model.vmfb")
    first, again, other = ((torch.manual_seed(n), compiled(X))[1] for n in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    assert not torch.equal(compiled(X), compiled(X))
    assert torch.equal(first, (torch.manual_seed(0), load(path)(X))[1])
    assert not np.array_equal(load(path)(X.numpy()), load(path)(X.numpy()))
    assert 0 <= (run_on_stock_iree(path, X) - X).min() < 1


def run_on_stock_iree(path, x):
    np.save(path.with_name("x.npy"), x.numpy())
    flags = [f"--module={path}", "--function=main", "--input=@x.npy", "--output=@y.npy"]
    done = subprocess.run(["iree-run-module", *flags], cwd=path.parent, capture_output=True)
    if done.returncode:
        raise ExecutionError(done.stderr.decode())
    return torch.from_numpy(np.load(path.with_name("y.npy")))


def test_a_saved_file_refuses_what_its_trace_does_not_serve(tmp_path):
    def forward(self, x):
        # This is a branch on the batch, a question about strides, and no branch on the channels.
        self.calls.add_(1)
        return avg_pool1d(x, 2) * self.calls + (x.shape[0] == 1 and 100) + x.is_contiguous()

    model = Model(forward, calls=torch.zeros(()))
    shapes = ({0: Dim("batch"), 1: Dim("channels"), 2: 2 * Dim("half", max=8)},)
    compiled = compile(model, X, backend="iree", dynamic_shapes=shapes)
    compiled(X)
    compiled.save(path := tmp_path / "model.vmfb")
    one_channel = X[:, :1].contiguous()
    for run in load(path), lambda x: run_on_stock_iree(path, x):
        assert_close(run(one_channel), copy.deepcopy(model)(one_channel))
        for x in X[:1], torch.ones(2, 2, 7), torch.ones(2, 2, 18):
            with pytest.raises((InputError, ExecutionError), match=r"must be|sizes where"):
                run(x)
    for x in X.mT.contiguous().mT, np.asfortranarray(X):
        with pytest.raises(InputError, match=r"has the strides.*compiled for \[16, 8, 1\]"):
            load(path)(x)


def test_only_an_op_of_the_model_fails_as_an_execution_error(monkeypatch):
    indices = torch.tensor([0, 1])
    compiled = compile(Model(lambda self, x: avg_pool1d(x[self.at], 2), at=indices), X)
    indices[0] = 9
    with pytest.raises(ExecutionError, match=r"failed in PyTorch.*out of bounds"):
        compiled(X)
    indices[0] = 0
    # This stands for a fault of ours, which is raised from our own code.
    monkeypatch.setattr(launch, "_allocator", lambda *_: functools.partial(torch.ones(2).view, 3))
    with pytest.raises(RuntimeError, match="invalid for input") as raised:
        compiled(X)
    assert not isinstance(raised.value, ExecutionError)
