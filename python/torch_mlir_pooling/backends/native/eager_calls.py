"""Reading the arguments of a call that has no graph, and binding a kernel to them."""

import functools
import re
from collections.abc import Sequence
from typing import Any

import numpy
import torch

from ...errors import InvalidPoolingError, UnsupportedPoolingError
from ...ops.frontends import aten
from ...torch_internals import schema_of
from .calls import Call, aten_op, spec_of
from .changing_sizes import bind_for_any_size
from .fallbacks import Declined
from .launch import Runner

# PyTorch has integer kernels for these ops only, and refuses integers in the others.
_TAKES_INTEGERS = re.compile(r"avg_pool|max_pool([23]d|1d_with_indices)")
_TYPES = {"bool": bool, "Tensor": torch.Tensor}


def read_arguments(name: str, arguments: Sequence[Any]) -> list[Any]:
    """The arguments of the ATen op `name`, with each list spelled out as a tuple.

    Anything but the usual types is declined, so that PyTorch's own parser judges it.
    """
    rank = aten.OPS[name][1]
    read: list[Any] = []
    for (parameter, kind), value in zip(_parameters(name), arguments, strict=True):
        if kind == "List[int]" and _is_integer(value):
            read.append((int(value),) * rank)
        elif kind == "List[int]" and _is_integer_list(value) and len(value) <= rank:
            read.append(tuple(map(int, value)))
        elif kind == "Optional[int]" and (value is None or _is_integer(value)):
            read.append(None if value is None else int(value))
        elif isinstance(value, _TYPES.get(kind, ())):
            read.append(value)
        else:
            raise Declined(f"{parameter} is a {type(value).__name__} that we do not read")
    return read


def bind_eagerly(name: str, arguments: Sequence[Any], indices: bool) -> Runner:
    """A runner that takes such arguments, whose tensors must be ordinary. Raises `Declined`."""
    values = read_arguments(name, arguments)
    if not (values[0].is_floating_point() or _TAKES_INTEGERS.match(name)):
        raise Declined(f"the input has {values[0].dtype}")
    tensors = [n for n, value in enumerate(values) if isinstance(value, torch.Tensor)]
    plain = tuple(spec_of(value) if n in tensors else value for n, value in enumerate(values))
    call = Call(name, plain, tuple((n, n) for n in tensors), indices)
    try:
        return bind_for_any_size(call, values)
    except (InvalidPoolingError, UnsupportedPoolingError) as error:
        raise Declined(str(error)) from None


@functools.cache
def _parameters(name: str) -> list[tuple[str, str]]:
    return [(p.name, str(p.type)) for p in schema_of(aten_op(name)).arguments]


def _is_integer(value: object) -> bool:
    return isinstance(value, int | numpy.integer) and not isinstance(value, bool)


def _is_integer_list(value: object) -> bool:
    return isinstance(value, list | tuple) and all(map(_is_integer, value))
