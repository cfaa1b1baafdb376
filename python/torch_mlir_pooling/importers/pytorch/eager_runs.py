"""Running a user's model in eager PyTorch, so that nothing shows it afterwards."""

import contextlib
import random
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode

from ...errors import InputError
from ...torch_internals import pytree
from .attributes import attributes_kept, plain_tensors_of

# How many calls in a row a model must answer alike, to show that it remembers nothing.
_CALLS = 12
# A counter is also tried round this: past any likely threshold, and a multiple of likely periods.
_LATE_COUNT = 2**10 * 3**3 * 5**5 * 7 * 11 * 13


@contextlib.contextmanager
def generators_kept() -> Iterator[None]:
    """Afterwards, the random generators of Python, NumPy and PyTorch are as they were."""
    python, numpy = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)


def call_apart(
    model: torch.nn.Module,
    arguments: Any,
    weights: Mapping[str, Any],
    mode: TorchFunctionMode | None = None,
) -> tuple[list[Any], dict[str, torch.Tensor]]:
    """The flat outputs of a call, and the parameters and buffers that it leaves.

    It runs on copies of those, taken from `weights` where that has them.
    """
    plain = plain_tensors_of(model).keys() & weights.keys()
    tensors = {name: weights[name].detach().clone() for name in plain}
    copies: dict[int, torch.Tensor] = {}
    # A module with two names is given under one, or PyTorch would leave the copies in it.
    paths = {module: path for path, module in model.named_modules()}
    for module, path in paths.items():
        for name, tensor in _registered(module, prefix=path, recurse=False):
            if id(tensor) not in copies:
                copies[id(tensor)] = weights.get(name, tensor).detach().clone()
            tensors[name] = copies[id(tensor)]
    with generators_kept(), mode or contextlib.nullcontext():
        outputs = torch.func.functional_call(model, tensors, *arguments, tie_weights=False)
    left = {
        f"{alias}.{key}".removeprefix("."): tensors[f"{paths[module]}.{key}".removeprefix(".")]
        for alias, module in model.named_modules(remove_duplicate=False)
        for key, _ in _registered(module, recurse=False)
    }
    return pytree.tree_leaves(outputs), left


def _registered(module: torch.nn.Module, **options: Any) -> Iterator[tuple[str, torch.Tensor]]:
    yield from module.named_parameters(remove_duplicate=False, **options)
    yield from module.named_buffers(remove_duplicate=False, **options)


def refuse_python_state(model: torch.nn.Module, arguments: Any, suspects: Collection[str]) -> None:
    """Refuse a model whose results depend on these attributes, which its calls read and change."""
    if not suspects or not _remembers(model, arguments, suspects):
        return
    alone = [name for name in sorted(suspects) if _remembers(model, arguments, {name})]
    names = " and ".join(f"self.{name}" for name in alone or sorted(suspects))
    raise InputError(
        f"the model keeps state in {names}, but torch.export keeps only buffers from call to "
        "call: make it a tensor of a fixed shape, and register it with register_buffer"
    )


def _remembers(model: torch.nn.Module, arguments: Any, names: Collection[str]) -> bool:
    """Whether earlier calls change a later one's results through these attributes."""
    samples = arguments, pytree.tree_map_only(torch.Tensor, _altered, arguments)

    # The samples take turns with no period, which a delay could match.
    def call(number: int, keeps: Collection[str]) -> list[Any]:
        given = samples[number.bit_count() % 2]
        sample = pytree.tree_map_only(torch.Tensor, lambda t: t.detach().clone(), given)
        with attributes_kept(model, but=keeps):
            outputs, left = call_apart(model, sample, {})
        values = outputs + pytree.tree_leaves(sample) + [left[n] for n, _ in model.named_buffers()]
        return [value for value in values if isinstance(value, torch.Tensor | int | float)]

    try:
        wanted = call(0, ()), call(1, ())
        with attributes_kept(model) as snapshot:
            for number in range(_CALLS + 3):
                if number == _CALLS:
                    for counter in snapshot.changed():
                        if type(counter.owner.get(counter.key)) is int:
                            counter.owner[counter.key] = _LATE_COUNT - 2
                found = call(number, names)
                torch.testing.assert_close(found, wanted[number.bit_count() % 2], equal_nan=True)
    except Exception:
        # Whether the results differ or the model fails, the attributes are not shown harmless.
        return True
    return False


def _altered(tensor: torch.Tensor) -> torch.Tensor:
    """Other values, which are about as likely to be valid."""
    other = tensor.detach().flip(list(range(tensor.dim())))
    return other / 2 + 0.25 if other.is_floating_point() else other
