"""Which tensors may reach a kernel, which reads their memory through raw pointers.

Most calls are *plain*: ordinary tensors that need no gradient, with nothing intercepting ops. They
go straight to a kernel. Any other call goes through `admit`.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Parameter

from . import torch_internals as internals
from .fallbacks import Declined
from .torch_internals import is_ordinary, is_thread_ordinary


def plain_key(values: Sequence[Any]) -> Hashable | None:
    """All that a bound kernel assumes of these values, or None if the call is not plain."""
    if not is_thread_ordinary():
        return None
    key: list[Hashable] = []
    for value in values:
        kind = type(value)
        if kind is int:
            key.append(value)
        elif kind is Tensor or kind is Parameter:
            if not is_ordinary(value) or (value.requires_grad and torch.is_grad_enabled()):
                return None
            key += value.shape, value.stride(), value.dtype
        elif issubclass(kind, Tensor):
            return None
        else:
            # A list has no hash, and 2.0 equals 2 although PyTorch takes only one of them.
            key.append(repr(value))
    return tuple(key)


def admit(name: str, values: Sequence[Any]) -> list[Any]:
    """The values as the ATen op `name` would get them from autocast. Raises `Declined`."""
    for tensor in _tensors(values):
        require_usable(tensor)
    if not (torch.is_autocast_enabled("cpu") and internals.autocasts_to_float32(name)):
        return list(values)
    return [value.float() if _autocast_widens(value) else value for value in values]


def require_usable(tensor: object) -> None:
    """Raise `Declined` unless our kernels or operators can take this tensor here."""
    if not isinstance(tensor, Tensor) or type(tensor) not in (Tensor, Parameter):
        raise Declined(f"an input is a {type(tensor).__name__}, not a plain tensor")
    if internals.is_tracing():
        raise Declined("the call is being traced")
    if not all(internals.transforms_are_vmaps()):
        raise Declined("the call is inside a torch.func transform other than vmap")
    while internals.is_batched(tensor):
        tensor = internals.unbatched(tensor)
    if not tensor.is_cpu:
        raise Declined(f"an input is on {tensor.device}, not on the CPU")
    if tensor.is_quantized:
        raise Declined(f"an input is a quantized tensor of {tensor.dtype}")
    if not internals.is_ordinary_or_lazy(tensor):
        raise Declined("an input is sparse, nested, wrapped or otherwise not plain memory")
    if forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
        raise Declined("an input has a forward-mode tangent")


def needs_dispatcher(values: Sequence[Any]) -> bool:
    """Whether autograd or `vmap` must see this admitted call."""
    return bool(internals.transforms_are_vmaps()) or (
        torch.is_grad_enabled() and any(tensor.requires_grad for tensor in _tensors(values))
    )


def resolved(values: Sequence[Any]) -> tuple[Hashable, list[Any]]:
    """Admitted values with their lazy negations and zeros written out, and the key for those."""
    ready = [_resolve(value) if isinstance(value, Tensor) else value for value in values]
    key: list[Hashable] = []
    for value in ready:
        is_tensor = isinstance(value, Tensor)
        key += (value.shape, value.stride(), value.dtype) if is_tensor else (repr(value),)
    return tuple(key), ready


def _resolve(tensor: Tensor) -> Tensor:
    if internals.is_zero_tensor(tensor):
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    return tensor.resolve_neg()


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor)]


def _autocast_widens(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.itemsize < 4
