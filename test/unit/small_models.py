"""Small models for the tests of whole programs, and their comparison with eager."""

import copy

import pytest
import torch
from torch import nn

from torch_mlir_pooling import compile
from torch_mlir_pooling.drivers.compiled.options import BACKENDS

every_backend = pytest.mark.parametrize("backend", BACKENDS)
# The two whole-graph backends share all that is not the pass, and this one compiles faster.
both_kinds_of_backend = pytest.mark.parametrize("backend", ["native", "refbackend"])


class Model(nn.Module):
    """`forward` is a function of the model and its input. Tensors in `parts` become buffers."""

    def __init__(self, forward, **parts):
        super().__init__()
        self.function = forward
        for name, part in parts.items():
            (self.register_buffer if torch.is_tensor(part) else self.add_module)(name, part)

    def forward(self, x):
        return self.function(self, x)


class Pair(Model):
    def forward(self, left, right):
        return self.function(self, left, right)


def compiled_and_eager(model, *inputs, decomposed=False, pools=1, **options):
    """The compiled model, and a copy of the model that has state of its own."""
    eager = copy.deepcopy(model)
    if decomposed:
        model, inputs = torch.export.export(model, inputs).run_decompositions({}), ()
    # Each caller compares the two itself.
    compiled = compile(model, *inputs, verify=False, **options)
    assert len(compiled.report) == pools
    return compiled, eager


def assert_same_call(compiled, eager, *inputs, **tolerance):
    """Compare the results, and what the call leaves in its inputs."""
    ours, theirs = copy.deepcopy(inputs), copy.deepcopy(inputs)
    with torch.no_grad():
        torch.testing.assert_close(compiled(*ours), eager(*theirs), **tolerance)
    torch.testing.assert_close(ours, theirs, **tolerance)
