"""Compiled models that write to their buffers and inputs."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from small_models import (
    Model,
    Pair,
    assert_same_call,
    both_kinds_of_backend,
    compiled_and_eager,
    every_backend,
)
from torch.nn.functional import avg_pool1d, max_pool1d
from torch.testing import assert_close

from torch_mlir_pooling import CompilationError, InputError, compile, load

X = torch.randn(1, 2, 8)


def accumulate(self, x):
    with torch.no_grad():
        self.calls.add_(1)
    self.total.add_(avg_pool1d(x, 2))
    x[:, 0].mul_(2)
    return self.total * 1


def accumulator():
    return Model(accumulate, total=torch.zeros(1, 2, 4), calls=torch.tensor(0))


@pytest.mark.parametrize(
    ("backend", "decomposed"),
    [("native", False), ("native", True), ("refbackend", True), ("iree", False)],
)
def test_writes_reach_the_buffers_and_the_caller(backend, decomposed):
    model = accumulator()
    compiled, eager = compiled_and_eager(model, X.clone(), backend=backend, decomposed=decomposed)
    for x in (X, X + 1, torch.randn(1, 8, 2).mT):
        assert_same_call(compiled, eager, x)
    assert_close(model.state_dict(), eager.state_dict())

    model.total.zero_()
    assert_close(compiled(X.clone()), avg_pool1d(X, 2))

    twin = copy.deepcopy(compiled)
    assert_close(twin(X.clone()), 2 * avg_pool1d(X, 2))
    assert_close(model.total, avg_pool1d(X, 2))
    assert twin.report is compiled.report
    with pytest.raises(InputError, match=r"cannot be pickled.*save"):
        pickle.dumps(compiled)

    model.calls.zero_()
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(compiled, [X.clone() for _ in range(200)]))
    assert model.calls == 200


def delay(self, x):
    oldest = self.older
    self.older, self.newer = self.newer, max_pool1d(x, 2)
    return oldest


@both_kinds_of_backend
@pytest.mark.parametrize("nested", [False, True])
def test_buffers_that_are_assigned(backend, nested):
    model = Model(delay, newer=torch.ones(1, 2, 4), older=torch.zeros(1, 2, 4))
    model = torch.nn.Sequential(model) if nested else model
    compiled, eager = compiled_and_eager(model, X, backend=backend)
    frames = [torch.randn_like(X) for _ in range(4)]
    assert_close(list(map(compiled, frames)), list(map(eager, frames)))


def test_state_that_export_cannot_keep_is_refused():
    def grow(self, x):
        self.seen = torch.cat([self.seen, x], -1)
        return avg_pool1d(self.seen, 2)

    with pytest.raises(InputError, match=r"buffer seen from \[1, 2, 8\].* to \[1, 2, 16\]"):
        compile(Model(grow, seen=X.clone()), X)
    plain = Model(grow)
    plain.seen = X.clone()
    with pytest.raises(InputError, match=r"self\.seen.*register_buffer"):
        compile(plain, X)
    with pytest.raises(InputError, match=r"assigns to a tensor's \.data"):
        compile(Model(lambda self, x: setattr(self.seen, "data", x), seen=X.clone()), X)


@both_kinds_of_backend
def test_a_shared_module_that_writes_through_data(backend):
    def forward(self, x):
        self.total.data.add_(avg_pool1d(x, 2))
        return self.total * 1

    block = Model(forward, total=torch.zeros(1, 2, 4))
    model = Model(lambda self, x: self.first(x) + self.second(x), first=block, second=block)
    compiled, eager = compiled_and_eager(model, X, backend=backend, pools=2)
    for _ in range(2):
        assert_same_call(compiled, eager, X)


def test_a_write_to_a_tensor_that_is_no_buffer():
    model = Model(lambda self, x: avg_pool1d(x, 2) + self.count.add_(1))
    model.count = torch.zeros(1)
    with pytest.raises(CompilationError, match=r"count is mutated.*buffer"):
        compile(model, X, backend="refbackend")
    compiled, eager = compiled_and_eager(model, X)
    assert model.count == 0
    for _ in range(2):
        assert_same_call(compiled, eager, X)


@both_kinds_of_backend
def test_an_output_that_is_an_input_or_a_buffer(backend):
    def forward(self, x):
        before = self.total.clone()
        return x.add_(1), self.total.add_(avg_pool1d(x, 2)), before

    model, x = Model(forward, total=torch.zeros(1, 2, 4)), X.clone()
    compiled, eager = compiled_and_eager(model, x, backend=backend)
    results = compiled(x)
    assert_close(results, eager(X.clone()))
    assert results[0] is x and results[1].data_ptr() == model.total.data_ptr()


def write_left(self, left, right):
    left.add_(1)
    return avg_pool1d(right, 2)


@pytest.mark.parametrize(("backend", "decomposed"), [("native", True), ("refbackend", False)])
def test_inputs_that_share_memory_with_a_written_one(backend, decomposed):
    compiled, eager = compiled_and_eager(
        Pair(write_left), X.clone(), X.clone(), backend=backend, decomposed=decomposed
    )
    both = torch.randn(1, 2, 16)
    with pytest.raises(InputError, match="writes to left, which shares memory with right"):
        compiled(both[..., :8], both[..., 4:12])
    with pytest.raises(InputError, match="writes to left, but that is read-only or broadcast"):
        compiled(torch.zeros(1).expand_as(X), X)
    wanted = both.clone()
    assert_close(*(f(t[..., ::2], t[..., 1::2]) for f, t in ((compiled, both), (eager, wanted))))
    assert_close(both, wanted)


@both_kinds_of_backend
def test_one_tensor_as_two_examples_stays_two_inputs(backend):
    x = X.clone()
    compiled, eager = compiled_and_eager(Pair(write_left), x, x, backend=backend)
    assert_same_call(compiled, eager, X, torch.randn_like(X))
    if backend == "native":
        assert_close(compiled(x, x), avg_pool1d(X + 1, 2))


def test_a_weight_that_shares_memory_with_a_written_buffer_is_refused():
    def forward(self, x):
        self.whole.add_(1)
        return avg_pool1d(x, 2) + self.part

    whole = torch.zeros(8)
    with pytest.raises(InputError, match="whole, which shares memory with part"):
        compile(Model(forward, whole=whole, part=whole[:4]), X, backend="refbackend")


@every_backend
def test_only_iree_saves_and_the_file_carries_on_from_the_present_state(backend, tmp_path):
    compiled, eager = compiled_and_eager(accumulator(), X.clone(), backend=backend)
    assert_same_call(compiled, eager, X)
    if backend != "iree":
        with pytest.raises(InputError, match=f'backend="{backend}" cannot be saved'):
            compiled.save(tmp_path / "model.vmfb")
        return
    compiled.save(tmp_path / "model.vmfb")
    loaded = load(tmp_path / "model.vmfb")
    for _ in range(2):
        array, tensor = X.numpy().copy(), X.clone()
        np.testing.assert_allclose(loaded(x=array), eager(tensor).numpy(), rtol=1e-6)
        np.testing.assert_array_equal(array, tensor.numpy())
