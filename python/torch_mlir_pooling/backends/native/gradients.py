"""The derivatives of pooling. They are pooling ops too, so any order runs on the kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from ...ops.frontends import aten
from .calls import as_tuple, aten_op
from .fallbacks import Declined, note_fallback

# Runs the ATen op of this name on these arguments, or raises `Declined`.
Pool: TypeAlias = Callable[..., Sequence[torch.Tensor]]

_HEIGHTS = {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1, "output_size": 1}


def run_recorded(pool: Pool, name: str, arguments: Sequence[Any]) -> Sequence[torch.Tensor]:
    """Run the op so that autograd can differentiate it."""
    record: Callable[..., Sequence[torch.Tensor]] = NativePooling.apply
    if name.startswith("max_pool") and "indices" not in name:
        return record(arguments[0], pool, f"{name}_with_indices", *arguments[1:])[:1]
    return record(arguments[0], pool, name, *arguments[1:])


class NativePooling(torch.autograd.Function):
    """Each op is linear in its first argument once the indices are fixed, and flat in the rest."""

    @staticmethod
    def forward(ctx: Any, first: torch.Tensor, pool: Pool, name: str, *rest: Any) -> Any:
        results = pool(name, first, *rest)
        ctx.pool, ctx.op, ctx.constants = pool, name, {}
        tensors: dict[str, torch.Tensor] = {}
        for parameter, value in zip(aten.OPS[name][0].parameters, (first, *rest), strict=False):
            (tensors if isinstance(value, torch.Tensor) else ctx.constants)[parameter] = value
        # Only its shape and strides are needed, so the caller stays free to write to it.
        tensors[next(iter(tensors))] = first.data
        if len(results) == 2:
            tensors["indices"] = results[1]
        ctx.tensor_names = tuple(tensors)
        ctx.save_for_backward(*tensors.values())
        # Otherwise autograd would fill a gradient for the indices with zeros on every step.
        ctx.set_materialize_grads(False)
        return results

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor | None, *_: Any) -> Any:
        others = [None] * (len(ctx.needs_input_grad) - 1)
        if gradient is None or not ctx.needs_input_grad[0]:
            return None, *others
        named = ctx.constants | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        return _transposed(ctx.pool, ctx.op, named, gradient), *others


def _transposed(pool: Pool, name: str, named: dict[str, Any], tensor: torch.Tensor) -> torch.Tensor:
    rank = aten.OPS[name][1]
    if rank == 1:
        planes = {parameter: _one_row(parameter, value) for parameter, value in named.items()}
        planes["divisor_override"] = None
        return _transposed(pool, name.replace("1d", "2d"), planes, tensor.unsqueeze(-2)).squeeze(-2)
    if "indices" in aten.OPS[name][0].parameters:
        # The op sends each value to its index, so this fetches them from there.
        indices = named["indices"]
        return _flat(tensor, rank).gather(-1, _flat(indices, rank)).view(indices.shape)
    if name.endswith("_backward"):
        forward = {"self": tensor, "output_size": named["grad_output"].shape[-rank:]}
        return _call(pool, name.removesuffix("_backward"), named | forward)[0]
    if name.startswith("adaptive_avg_pool"):
        shape = named["self"].shape
        if tensor.shape[-rank:] == (1,) * rank:
            return (tensor / math.prod(shape[-rank:])).expand(shape)
        name = f"_{name}"
    return _call(pool, f"{name}_backward", named | {"grad_output": tensor})[0]


def _flat(tensor: torch.Tensor, rank: int) -> torch.Tensor:
    # Autograd's batched gradients have no rule for `flatten`.
    return tensor.reshape(*tensor.shape[:-rank], math.prod(tensor.shape[-rank:]))


def _one_row(parameter: str, value: Any) -> Any:
    """An argument of a 1-D op, for the 2-D op on planes of height 1."""
    if isinstance(value, torch.Tensor):
        return value.unsqueeze(-2)
    if parameter not in _HEIGHTS:
        return value
    widths = value if isinstance(value, list | tuple) else [value]
    # An empty stride stands for the kernel's size, in any rank.
    return (_HEIGHTS[parameter], *widths) if widths else ()


def _call(pool: Pool, name: str, named: dict[str, Any]) -> Sequence[torch.Tensor]:
    arguments = [named[parameter] for parameter in aten.OPS[name][0].parameters]
    try:
        return pool(name, *arguments)
    except Declined as reason:
        note_fallback(f"torch.aten.{name}", reason)
    return as_tuple(aten_op(name)(*arguments))
