"""Deciding which sizes of an eager call are compiled into its kernel.

A kernel for fixed sizes is the fastest, but each costs a compilation. So the first few sizes that
come with a window get such a kernel, and later ones share a kernel that reads its sizes when it
runs. A size that then keeps coming back earns a kernel of its own after all.
"""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import torch

from ...ops.frontends import aten
from ...ops.frontends.call import TensorSpec
from ...ops.sizes import symbol
from ...planner.kernels.problem import canonical
from .calls import Call
from .launch import Runner, bind
from .layouts import layout_for

# A classifier uses one window at three or four resolutions.
_FIXED_KERNELS = 4
# Pooling this many elements takes about as long as a compilation.
_ELEMENTS_PER_COMPILATION = 2**28
# These arguments are often computed from the input's size, but hardly ever to values this small.
_WINDOW_PARAMETERS = ("kernel_size", "stride", "output_size")
_SMALL = 4


def bind_for_any_size(call: Call, values: Sequence[Any]) -> Runner:
    """Bind a call whose sizes are all known, and whose slots are its arguments' positions."""
    context = f"'torch.aten.{call.name}'"
    general = _as_general_as_needed(call, values)
    runner = bind(general, values, context)
    if general is call:
        return runner
    calls_left = 1 + math.ceil(_ELEMENTS_PER_COMPILATION / max(values[call.input_slot].numel(), 1))

    def run(values: Sequence[Any]) -> Sequence[torch.Tensor]:
        nonlocal runner, calls_left
        calls_left -= 1
        if calls_left == 0:
            runner = bind(call, values, context)
        return runner(values)

    return run


def _as_general_as_needed(call: Call, values: Sequence[Any]) -> Call:
    pooling = call.describe().pooling
    layout = layout_for(call.name, pooling, values[call.input_slot], keeps_format=False)
    problem, _ = canonical(pooling, channels_last=layout.in_kernel)
    any_size = _with_symbolic_shapes(call)
    any_window = _with_symbolic_window(any_size, values)
    has_small_window = any_window == any_size
    # Windows that follow the input's size must not each get their own few kernels.
    if (has_small_window or _is_early(("lengths", any_window, layout), pooling.lengths)) and (
        _is_early(("problems", any_size, layout), problem)
    ):
        return call
    is_first_window = _is_early(("windows", any_window, layout), any_size, limit=1)
    return any_size if is_first_window else any_window


@functools.lru_cache(maxsize=1024)
def _seen_with(family: Hashable) -> set[Hashable]:
    return set()


def _is_early(family: Hashable, member: Hashable, limit: int = _FIXED_KERNELS) -> bool:
    """Whether this is one of the first few members that the family has met."""
    members = _seen_with(family)
    if len(members) < limit:
        members.add(member)
    return member in members


def _with_symbolic_shapes(call: Call) -> Call:
    def general(slot: int, argument: Any) -> Any:
        if not isinstance(argument, TensorSpec):
            return argument
        return replace(argument, shape=tuple(symbol((slot, d)) for d in range(len(argument.shape))))

    return replace(call, arguments=tuple(map(general, range(len(call.arguments)), call.arguments)))


def _with_symbolic_window(call: Call, values: Sequence[Any]) -> Call:
    family, rank = aten.OPS[call.name]
    shape = values[call.input_slot].shape

    def general(slot: int, axis: int, size: int) -> Any:
        if size <= _SMALL:
            return size
        # A window as long as its axis shares that axis's symbol, so it is still known to be global.
        dimension = len(shape) - rank + axis
        return symbol((call.input_slot, dimension) if size == shape[dimension] else (slot, axis))

    arguments = list(call.arguments)
    for slot, parameter in enumerate(family.parameters):
        if parameter in _WINDOW_PARAMETERS:
            arguments[slot] = tuple(general(slot, *entry) for entry in enumerate(values[slot]))
    return replace(call, arguments=tuple(arguments))
