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

from ... import torch_internals as internals
from ...torch_internals import is_ordinary, is_thread_ordinary
from .fallbacks import Declined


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


def admit(name: str, values: Sequence[Any]) -> Sequence[Any]:
    """The values as the ATen op `name` would get them from autocast. Raises `Declined`."""
    require_usable(*_tensors(values))
    if not (torch.is_autocast_enabled("cpu") and internals.autocasts_to_float32(name)):
        return values
    return [value.float() if _autocast_widens(value) else value for value in values]


def require_usable(*tensors: Any) -> None:
    """Raise `Declined` unless our kernels or operators can take these tensors here."""
    is_intercepted = not is_thread_ordinary()
    if is_intercepted and internals.is_tracing():
        raise Declined("the call is being traced")
    if is_intercepted and internals.is_under_other_transform():
        raise Declined("the call is inside a torch.func transform other than vmap")
    for tensor in tensors:
        if type(tensor) not in (Tensor, Parameter):
            raise Declined(f"an input is a {type(tensor).__name__}, not a plain tensor")
        while internals.is_batched(tensor):
            tensor = internals.unbatched(tensor)
        if not internals.is_ordinary_or_lazy(tensor):
            raise Declined(f"an input is {_what_is_unusual(tensor)}")
        if is_intercepted and forward_ad.unpack_dual(tensor).tangent is not None:  # type: ignore[no-untyped-call]
            raise Declined("an input has a forward-mode tangent")


def _what_is_unusual(tensor: Tensor) -> str:
    if not tensor.is_cpu:
        return f"on {tensor.device}, not on the CPU"
    if tensor.is_quantized:
        return f"a quantized tensor of {tensor.dtype}"
    return "sparse, nested, wrapped or otherwise not plain memory"


def needs_gradient(values: Sequence[Any]) -> bool:
    return torch.is_grad_enabled() and any(tensor.requires_grad for tensor in _tensors(values))


def resolved(values: Sequence[Any]) -> tuple[Hashable, list[Any]]:
    """A key for admitted values, and those values with their lazy negations and zeros written."""
    ready = [_resolve(value) if isinstance(value, Tensor) else value for value in values]
    key = [(v.shape, v.stride(), v.dtype) if isinstance(v, Tensor) else repr(v) for v in ready]
    return tuple(key), ready


def _resolve(tensor: Tensor) -> Tensor:
    if internals.is_zero_tensor(tensor):
        return torch.zeros(tensor.shape, dtype=tensor.dtype, device="cpu")
    return tensor.resolve_neg()


def _tensors(values: Sequence[Any]) -> list[Tensor]:
    return [value for value in values if issubclass(type(value), Tensor)]


def _autocast_widens(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point() and value.itemsize < 4
