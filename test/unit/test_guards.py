"""What export assumed about sizes is checked at each call."""

import io
import json

import pytest
import torch
from small_models import Model, Pair, both_kinds_of_backend, every_backend
from torch.export import Dim
from torch.nn.functional import avg_pool1d, max_pool2d, pad
from torch.testing import assert_close

from torch_mlir_pooling import InputError, compile
from torch_mlir_pooling.backends.calling.signature import Signature

LENGTH = ({2: Dim.AUTO},)


def pad_if_odd(self, x):
    return avg_pool1d(pad(x, (0, 1)) if x.shape[-1] % 2 else x, 2)


def reloaded(program):
    file = io.BytesIO()
    torch.export.save(program, file)
    file.seek(0)
    return torch.export.load(file)


def assert_only_even_lengths_run(compiled):
    assert len(compiled.report) == 1
    even = torch.randn(1, 2, 12)
    assert_close(compiled(even), avg_pool1d(even, 2))
    with pytest.raises(InputError, match=r"x has shape \[1, 2, 9\].*\(x.shape\[2\] % 2\) == 0"):
        compiled(torch.randn(1, 2, 9))


@every_backend
def test_a_branch_on_a_size(backend):
    x = torch.randn(1, 2, 8)
    assert_only_even_lengths_run(
        compile(Model(pad_if_odd), x, backend=backend, dynamic_shapes=LENGTH)
    )


@both_kinds_of_backend
@pytest.mark.parametrize("strict", [False, True])
def test_the_guards_of_a_saved_program(backend, strict):
    example = (torch.randn(1, 2, 8),)
    program = torch.export.export(Model(pad_if_odd), example, dynamic_shapes=LENGTH, strict=strict)
    assert_only_even_lengths_run(compile(reloaded(program), backend=backend))


def test_the_text_of_a_guard_is_never_run():
    program = torch.export.export(Model(pad_if_odd), (torch.randn(1, 2, 8),))
    program._guards_code = ["print('hello')"]
    with pytest.raises(InputError, match=r"guard \"print.*cannot be checked"):
        compile(program)


@both_kinds_of_backend
def test_ranges_and_relations_are_named_as_the_user_would(backend):
    def forward(self, left, right):
        return avg_pool1d(left, 2) + right["skip"]

    half = Dim("half", min=3, max=8)
    compiled = compile(
        Pair(forward),
        torch.randn(1, 2, 8),
        {"skip": torch.randn(1, 2, 4)},
        backend=backend,
        dynamic_shapes=({2: 2 * half}, {"skip": {2: half}}),
    )

    def call(left, right):
        return compiled(right={"skip": torch.ones(1, 2, right)}, left=torch.ones(1, 2, left))

    assert_close(call(12, 6), torch.full((1, 2, 6), 2.0))
    for sizes, message in (
        ((12, 5), r"left.shape\[2\] == \(2 \* right\['skip'\].shape\[2\]\)"),
        ((4, 2), "dimension 2 must be at least 6"),
        ((18, 9), "dimension 2 must be at most 16"),
    ):
        with pytest.raises(InputError, match=message):
            call(*sizes)
    signature = compiled._variants.signature
    assert Signature.from_json(json.loads(json.dumps(signature.to_json()))) == signature


def test_a_size_that_export_fixed_is_shown_as_fixed():
    model = torch.nn.Sequential(torch.nn.Linear(8, 4), torch.nn.MaxPool1d(2))
    compiled = compile(model, torch.randn(2, 3, 8), dynamic_shapes=({0: Dim.AUTO, 2: Dim.AUTO},))
    with pytest.raises(InputError, match=r"^input input has shape \[2, 3, 9\].*\[\?, 3, 8\]"):
        compiled(torch.randn(2, 3, 9))


@pytest.mark.parametrize(("backend", "least"), [("native", 2), ("refbackend", None)])
def test_a_branch_on_a_size_of_one(backend, least):
    def forward(self, x):
        return avg_pool1d(-x if x.shape[0] == 1 else x, 2)

    model = Model(forward)
    compiled = compile(
        model, torch.randn(3, 2, 8), backend=backend, dynamic_shapes=({0: Dim("batch", min=least)},)
    )
    for x in (torch.randn(1, 2, 8), torch.randn(5, 2, 8)):
        assert_close(compiled(x), model(x))


def test_a_squeeze_of_a_dynamic_size_that_is_one():
    model, x = Model(lambda self, x: avg_pool1d(x, 8).squeeze().softmax(0)), torch.randn(3, 2, 8)
    batch = ({0: Dim.AUTO},)
    program = torch.export.export(model, (x,), dynamic_shapes=batch)
    for compiled in compile(model, x, backend="refbackend", dynamic_shapes=batch), compile(program):
        assert_close(compiled(x[:1]), model(x[:1]))
    with pytest.raises(InputError, match="dimension 0 must be other than 1"):
        compile(program, backend="refbackend")(x[:1])


@both_kinds_of_backend
def test_ceil_mode_takes_every_size(backend):
    def forward(self, x):
        pools = (avg_pool1d(x, 2, 3, 1, ceil_mode=True), max_pool2d(x, 2, 4, 1, 2, ceil_mode=True))
        return [pooled.reshape(pooled.shape[-1], -1) for pooled in pools]

    model = Model(forward)
    compiled = compile(model, torch.randn(1, 2, 12), backend=backend, dynamic_shapes=LENGTH)
    assert len(compiled.report) == 2
    for length in range(4, 13):
        x = torch.randn(1, 2, length)
        assert_close(compiled(x), model(x))


def test_the_lesser_and_the_greater_of_two_sizes():
    class Cropped(torch.nn.Module):
        def forward(self, x):
            length = x.shape[2]
            return avg_pool1d(x, 2) * (torch.sym_min(length, 9) + torch.sym_max(length, 11))

    compiled = compile(Cropped(), torch.randn(1, 2, 8), backend="refbackend", dynamic_shapes=LENGTH)
    assert len(compiled.report) == 1
    for x in (torch.randn(1, 2, 6), torch.randn(1, 2, 14)):
        assert_close(compiled(x), Cropped()(x))
