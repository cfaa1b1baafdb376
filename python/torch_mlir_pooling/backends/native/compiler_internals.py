"""What the `torch.compile` backend needs of PyTorch's compilers that is not in their public API.

Each name is looked up when it is first used, since importing Inductor takes seconds.
"""

from typing import Any

from ...extras import private

_HOMES = {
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


def without_autograd_cache() -> Any:
    """A context in which no compiled graph is looked up by the graph that Dynamo traced."""
    return private("torch._functorch.config", "patch")(enable_autograd_cache=False)


def inductor_settings(mode: str | None, options: dict[str, Any]) -> dict[str, Any]:
    """The settings that plain Inductor makes of these. Raises `RuntimeError` as it does."""
    return dict(private("torch", "_TorchCompileInductorWrapper")(mode, options, None).config)
