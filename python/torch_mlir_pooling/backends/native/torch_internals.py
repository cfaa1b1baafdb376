"""What the native backend needs of PyTorch's eager runtime that is not in its public API."""

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from ...extras import private

_internal = functools.partial(private, "torch")
_keys_of = _internal("_C._dispatch_keys")
_keys_of_thread = _internal("_C._dispatch_tls_local_include_set")
_any_autocast = _internal("_C._is_any_autocast_enabled")
_transforms = _internal("_C._functorch.get_interpreter_stack")
_VMAP = _internal("_C._functorch.TransformType.Vmap")
_use_count = _internal("_C._storage_Use_Count")
_jit_tracer = _internal("_C._get_tracing_state")
_tracing_mode = _internal("_C._get_dispatch_mode")
_TRACING_MODES = tuple(_internal("_C._TorchDispatchModeKey").__members__.values())

# Inductor's allocator skips the dispatcher, which would take half of a small call.
allocate: Callable[..., torch.Tensor] = _internal("_C._dynamo.guards._empty_strided_cpu")
is_profiling: Callable[[], bool] = _internal("autograd._profiler_enabled")
without_dispatch_modes: Callable[[], contextlib.AbstractContextManager[None]] = _internal(
    "_C._DisableTorchDispatch"
)
suggest_memory_format: Callable[[torch.Tensor], torch.memory_format] = private(
    "torch._prims_common", "suggest_memory_format"
)
is_zero_tensor: Callable[[torch.Tensor], bool] = _internal("Tensor._is_zerotensor")
is_batched: Callable[[torch.Tensor], bool] = _internal("_C._functorch.is_batchedtensor")
unbatched: Callable[[torch.Tensor], torch.Tensor] = _internal("_C._functorch.get_unwrapped")
HigherOrderOperator: type = _internal("_ops.HigherOrderOperator")
OpOverload: type = _internal("_ops.OpOverload")
schema_of: Callable[[Any], Any] = operator.attrgetter("_schema")


def _all_but(*names: str) -> int:
    """The bits of every dispatch key except these."""
    keys = (_internal("_C.DispatchKeySet")(_internal(f"_C.DispatchKey.{name}")) for name in names)
    return ~int(functools.reduce(operator.or_, keys).raw_repr())


# Every way in which a tensor's memory may not be its values has a dispatch key. Listing the keys
# that are harmless keeps out the kinds of tensor that PyTorch has yet to add.
_ORDINARY = ("CPU", "ADInplaceOrView", "AutogradCPU", "AutocastCPU")
_UNUSUAL_IN_TENSOR = _all_but(*_ORDINARY)
_NOT_JUST_LAZY = _all_but(*_ORDINARY, "Negative", "ZeroTensor")
_UNUSUAL_IN_THREAD = _all_but("BackendSelect", "ADInplaceOrView")


def is_ordinary(tensor: torch.Tensor) -> bool:
    """Whether the tensor is dense, on the CPU, and has its values in its memory as they are."""
    return not _keys_of(tensor).raw_repr() & _UNUSUAL_IN_TENSOR


def is_ordinary_or_lazy(tensor: torch.Tensor) -> bool:
    """As `is_ordinary`, but a negation or a filling with zeros may still be owed."""
    return not _keys_of(tensor).raw_repr() & _NOT_JUST_LAZY


def is_thread_ordinary() -> bool:
    """Whether no mode, tracer, transform or autocast stands between a call and its kernel."""
    return not (
        _keys_of_thread().raw_repr() & _UNUSUAL_IN_THREAD
        or _any_autocast()
        or forward_ad._current_level >= 0
    )


def is_held_only_by_python(storage: torch.UntypedStorage) -> bool:
    """Whether no tensor lies in this storage."""
    return bool(_use_count(storage._cdata) == 1)


def is_tracing() -> bool:
    """Whether ops are being recorded or faked, as by `make_fx` or `torch.jit.trace`."""
    return _jit_tracer() is not None or any(
        _tracing_mode(mode) is not None for mode in _TRACING_MODES
    )


def is_under_vmap() -> bool:
    return any(transform.key() == _VMAP for transform in _transforms() or ())


def is_under_other_transform() -> bool:
    """Whether a transform of `torch.func` other than `vmap` is running."""
    return any(transform.key() != _VMAP for transform in _transforms() or ())


@functools.cache
def autocasts_to_float32(name: str) -> bool:
    """Whether CPU autocast has a rule for this ATen pooling op. Each such rule casts to float32."""
    has_kernel = _internal("_C._dispatch_has_kernel_for_dispatch_key")
    return bool(has_kernel(f"aten::{name}", "AutocastCPU"))
