"""The derivatives of pooling. They are pooling ops too, so any order runs on the kernels."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import torch

from ...frontends import aten
from .fallbacks import Declined

# Runs the ATen op of this name on these arguments.
Pool: TypeAlias = Callable[..., Sequence[torch.Tensor]]

_ONE_ROW = {"kernel_size": 1, "stride": 1, "padding": 0, "dilation": 1, "output_size": 1}


def has_formula(name: str) -> bool:
    """Whether `backward` knows the op. Any other is differentiated `in_differentiable_ops`."""
    is_plain_max = name.startswith("max_pool") and "indices" not in name
    return aten.OPS[name][1] > 1 and not is_plain_max


def in_differentiable_ops(pool: Pool, name: str, arguments: Sequence[Any]) -> list[torch.Tensor]:
    """A 1-D op as a 2-D one of height 1, and a max as one that keeps its indices."""
    if aten.OPS[name][1] > 1:
        return [pool(f"{name}_with_indices", *arguments)[0]]
    named = _by_name(name, arguments)
    if named["self"].dim() not in (2, 3):
        raise Declined("the input must have rank 2 or 3")
    for parameter, height in _ONE_ROW.items():
        # An empty stride stands for the kernel's size, in any rank.
        if named.get(parameter):
            named[parameter] = (height, *named[parameter])
    named |= {"self": named["self"].unsqueeze(-2), "divisor_override": None}
    return [result.squeeze(-2) for result in _call(pool, name.replace("1d", "2d"), named)]


def save(ctx: Any, inputs: Sequence[Any], output: Any) -> None:
    """Keep the op's arguments and, where it returns them, its indices."""
    everything = [*inputs, *output[1:]] if isinstance(output, tuple) else inputs
    ctx.save_for_backward(*(v if isinstance(v, torch.Tensor) else None for v in everything))
    ctx.constants = [None if isinstance(v, torch.Tensor) else v for v in inputs]
    # Otherwise autograd would fill a gradient for the indices with zeros on every step.
    ctx.set_materialize_grads(False)


def backward(pool: Pool, name: str, ctx: Any, gradient: Any, *_: Any) -> tuple[Any, ...]:
    """Each op is linear in its first argument once the indices are fixed, and flat in the rest."""
    others = [None] * (len(ctx.constants) - 1)
    if gradient is None or not ctx.needs_input_grad[0]:
        return None, *others
    saved = ctx.saved_tensors
    pairs = zip(saved, ctx.constants, strict=False)
    named = _by_name(name, [constant if tensor is None else tensor for tensor, constant in pairs])
    if len(saved) > len(ctx.constants):
        named["indices"] = saved[-1]
    return _transposed(pool, name, named, gradient), *others


def _transposed(pool: Pool, name: str, named: dict[str, Any], tensor: torch.Tensor) -> torch.Tensor:
    rank = aten.OPS[name][1]
    if "indices" in aten.OPS[name][0].parameters:
        # The op sends each value to its index, so this fetches them from there.
        indices = named["indices"]
        return tensor.flatten(-rank).gather(-1, indices.flatten(-rank)).view(indices.shape)
    if name.endswith("_backward"):
        forward = {"self": tensor, "output_size": named["grad_output"].shape[-rank:]}
        return _call(pool, name.removesuffix("_backward"), named | forward)[0]
    if name.startswith("adaptive_avg_pool"):
        shape = named["self"].shape
        if tuple(named["output_size"]) == (1,) * rank:
            return (tensor / math.prod(shape[-rank:])).expand(shape)
        name = f"_{name}"
    return _call(pool, f"{name}_backward", named | {"grad_output": tensor})[0]


def _by_name(name: str, arguments: Sequence[Any]) -> dict[str, Any]:
    # A 1-D average lacks its family's last parameter, the divisor.
    return dict(zip(aten.OPS[name][0].parameters, arguments, strict=False))


def _call(pool: Pool, name: str, named: dict[str, Any]) -> Sequence[torch.Tensor]:
    return pool(name, *(named[parameter] for parameter in aten.OPS[name][0].parameters))
