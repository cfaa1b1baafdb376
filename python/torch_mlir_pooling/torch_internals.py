"""All that we need of PyTorch that is not in its public API.

Only `backends/calling/` does without this module, since a saved file runs beside any PyTorch.
"""

import contextlib
import copy
import functools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from unittest import mock

import torch
import torch.utils._pytree
from torch.autograd import forward_ad

from .extras import private

if TYPE_CHECKING:
    from torch.export import ExportedProgram

pytree = torch.utils._pytree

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
has_storage: Callable[[torch.Tensor], bool] = _internal("_C._has_storage")
schema_of: Callable[[Any], Any] = operator.attrgetter("_schema")
version_of: Callable[[torch.Tensor], int] = operator.attrgetter("_version")
guard_texts: Callable[["ExportedProgram"], list[str]] = operator.attrgetter("_guards_code")

# Each of these is looked up when it is first used, since importing the compilers takes seconds.
_HOMES = {
    "FakeTensor": "torch._subclasses.fake_tensor",
    "unset_fake_temporarily": "torch._subclasses.fake_tensor",
    "get_decompositions": "torch._decomp",
    "pooling_output_shape_pad_lr": "torch._meta_registrations",
    "PythonPrinter": "torch.utils._sympy.printers",
    "aot_autograd": "torch._dynamo.backends.common",
    "make_boxed_func": "torch._functorch.aot_autograd",
    "compile_fx": "torch._inductor.compile_fx",
    "compile_fx_inner": "torch._inductor.compile_fx",
    "select_decomp_table": "torch._inductor.decomposition",
    "cache_dir": "torch._inductor.runtime.cache_dir_utils",
    "write_atomic": "torch._inductor.codecache",
    "get_hash_for_files": "torch._inductor.custom_graph_pass",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return private(_HOMES[name], name)


def replacing(name: str, replacement: object) -> contextlib.AbstractContextManager[Any]:
    """A context in which PyTorch itself uses `replacement` for one of those names."""
    return mock.patch(f"{_HOMES[name]}.{name}", replacement)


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
    is_intercepted = _keys_of_thread().raw_repr() & _UNUSUAL_IN_THREAD
    return not (is_intercepted or _any_autocast() or forward_ad._current_level >= 0)


def matcher_for(tensors: Sequence[torch.Tensor]) -> Callable[..., bool]:
    """A quick test for tensors like these ordinary ones, with nothing to record or intercept."""
    sizes, strides = [list(t.shape) for t in tensors], [list(t.stride()) for t in tensors]
    guards = _internal("_C._dynamo.guards.TensorGuards")
    check = guards(*tensors, dynamic_dims_sizes=sizes, dynamic_dims_strides=strides).check
    kinds, is_tracked = list(map(type, tensors)), any(tensor.requires_grad for tensor in tensors)

    def matches(*values: Any) -> bool:
        if list(map(type, values)) != kinds or (is_tracked and torch.is_grad_enabled()):
            return False
        for value in values:
            # The guard crashes on a tensor without strides, and does not look at the storage.
            if value.is_nested or value.layout is not torch.strided:
                return False
        return is_thread_ordinary() and check(*values) and all(map(torch.Tensor.data_ptr, values))

    return matches


def is_held_only_by_python(storage: torch.UntypedStorage) -> bool:
    """Whether no tensor lies in this storage."""
    return bool(_use_count(storage._cdata) == 1)


def is_tracing() -> bool:
    """Whether ops are being recorded or faked, as by `make_fx` or `torch.jit.trace`."""
    modes = map(_tracing_mode, _TRACING_MODES)
    return _jit_tracer() is not None or any(mode is not None for mode in modes)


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


def sizes_may_be_one() -> Any:
    """Outside this context, export assumes that no dynamic size is 1, not even a pool's output."""
    return private("torch.fx.experimental._config", "patch")(backed_size_oblivious=True)


def replacing_overlap_check(check: Callable[[torch.Tensor], bool]) -> Any:
    """A context in which a traced `copy_` asks this whether its target overlaps itself."""
    return mock.patch("torch._debug_has_internal_overlap", check)


def counts_may_be_zero() -> Any:
    """Outside this context, a traced `torchvision.nms` asserts that it keeps two boxes or more."""
    context = private("torch._library.fake_impl", "FakeImplCtx")
    return mock.patch.object(context, "create_unbacked_symint", context.new_dynamic_size)


def register_quantized_ops() -> None:
    """Define the `quantized_decomposed` ops, which PyTorch's quantizers put into a program."""
    private("torch.ao.quantization.fx._decomposed", "quantized_decomposed_lib")


def editable_copy(program: "ExportedProgram", own_graph: bool = True) -> "ExportedProgram":
    """A program with the same tensors, in dicts of its own."""
    program = copy.copy(program)
    program._state_dict, program._constants = dict(program.state_dict), dict(program.constants)
    if own_graph:
        program._graph_module = copy.deepcopy(program.graph_module)
    return program


def without_autograd_cache() -> Any:
    """A context in which no compiled graph is looked up by the graph that Dynamo traced."""
    return private("torch._functorch.config", "patch")(enable_autograd_cache=False)


def inductor_settings(mode: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """The settings that plain Inductor makes of these. Raises `RuntimeError` as it does."""
    return dict(_internal("_TorchCompileInductorWrapper")(mode, options, None).config)
