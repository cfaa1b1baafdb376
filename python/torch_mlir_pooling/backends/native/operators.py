"""Pooling without a graph: ATen's pooling ops, run on the native kernels.

Each ATen op has a twin of the same name in the `torch.library` namespace `mlir_pooling`, with a
rule for `vmap` and derivatives. A call goes through the dispatcher only under `vmap`, since that
costs many times a small kernel. Tracers never meet a twin, because `admit` declines them.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch

from ...ops.frontends import aten
from ...torch_internals import is_under_vmap, schema_of, without_dispatch_modes
from . import gradients
from .admission import admit, needs_gradient, plain_key, resolved
from .calls import as_tuple, aten_op
from .eager_calls import bind_eagerly, read_arguments
from .fallbacks import Declined
from .launch import Runners

_SCHEMA_TYPES = {"Tensor": "Tensor", "bool": "bool", "List[int]": "int[]", "Optional[int]": "int?"}

_library: Any = torch.library.Library("mlir_pooling", "FRAGMENT")  # type: ignore[no-untyped-call]
_runners = Runners()


def pool(name: str, *arguments: Any, indices: bool = True) -> Sequence[torch.Tensor]:
    """The results of the ATen op `name`, given all its arguments. Raises `Declined`.

    Without `indices`, the caller reads only the first result, and a second may be missing.
    """
    if (key := plain_key(arguments)) is not None:
        return _run(name, indices, key, arguments)
    admitted = admit(name, arguments)
    if is_under_vmap():
        twin = getattr(torch.ops.mlir_pooling, name).default
        return as_tuple(twin(*read_arguments(name, admitted)))
    if needs_gradient(admitted):
        return gradients.run_recorded(pool, name, admitted)
    with without_dispatch_modes():
        return _run(name, indices, *resolved(admitted))


def _run(name: str, indices: bool, key: Any, arguments: Sequence[Any]) -> Sequence[torch.Tensor]:
    key = name, indices, key
    runner = _runners.get(key) or _runners.remember(key, bind_eagerly(name, arguments, indices))
    return runner(arguments)


def _as_returned(results: Sequence[torch.Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def _outside_vmap(name: str, *arguments: Any) -> Any:
    return _as_returned(pool(name, *arguments))


def _under_vmap(name: str, info: Any, mapped: Sequence[Any], *arguments: Any) -> tuple[Any, Any]:
    """Fold the mapped dimension into the batch, so that one launch does it all."""
    family, rank = aten.OPS[name]
    stacked = dict(zip(family.parameters, arguments, strict=False))
    tensors = [n for n, value in stacked.items() if isinstance(value, torch.Tensor)]
    for parameter, dimension in zip(stacked, mapped, strict=False):
        if parameter in tensors:
            tensor = stacked[parameter]
            if dimension is None:
                tensor, dimension = tensor.expand(info.batch_size, *tensor.shape), 0
            stacked[parameter] = tensor.movedim(dimension, 0)
    leading = stacked["self"].shape[: -rank - 1]
    if len(leading) not in (1, 2):
        raise Declined(f"each mapped input must have rank {rank + 1} or {rank + 2}")
    for parameter in tensors:
        tensor = stacked[parameter]
        if parameter == "random_samples":
            # Samples have a batch dimension even if the input has none, and may have spare rows.
            stacked[parameter] = tensor[:, : (*leading, 1)[1]].flatten(0, 1)
        else:
            stacked[parameter] = tensor.flatten(0, len(leading) - 1)
    results = pool(name, *stacked.values())
    return _as_returned([torch.unflatten(result, 0, leading) for result in results]), 0


def _define_twin(name: str) -> None:
    schema = schema_of(aten_op(name))
    # Without defaults, the dispatcher passes on every argument.
    parameters = ", ".join(f"{_SCHEMA_TYPES[str(p.type)]} {p.name}" for p in schema.arguments)
    _library.define(f"{name}({parameters}) -> ({', '.join(['Tensor'] * len(schema.returns))})")
    twin = f"mlir_pooling::{name}"
    torch.library.register_vmap(twin, functools.partial(_under_vmap, name), lib=_library)
    _library.impl(name, functools.partial(_outside_vmap, name), "CompositeImplicitAutograd")


for _name in aten.OPS:
    _define_twin(_name)
