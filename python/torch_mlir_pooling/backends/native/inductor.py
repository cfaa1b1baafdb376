"""Handing all of a graph but its pooling to Inductor, and keeping Inductor's cache of use."""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch.fx import GraphModule

from ... import torch_internals as internals
from ...errors import InputError
from ...importers.pytorch.fx_graphs import graph_modules, without_pooling
from ...importers.pytorch.locations import location_of
from ...planner.targets.processors import host_vector_bits
from ...report import Entry, Report
from .custom_op import call_as_operator
from .graph import replace_pooling_as_traced


def compile_with_inductor(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    mode: str | None,
    options: dict[str, Any],
    on_report: Callable[[Report], None],
) -> Any:
    try:
        settings = internals.inductor_settings(mode, options)
    except RuntimeError as error:
        # Inductor goes on to list every one of its several hundred options.
        complaint = str(error).partition(", known options")[0]
        raise InputError(f"Inductor refuses a setting: {complaint}") from None
    compile_graph = partial(internals.compile_fx, graph, example_inputs, config_patches=settings)
    if not all(value.is_cpu for value in example_inputs if isinstance(value, torch.Tensor)):
        return compile_graph()

    digest, was_cached = _digest(graph), True

    def compile_aten(module: GraphModule, *arguments: Any, **named: Any) -> Any:
        nonlocal was_cached
        was_cached, report = False, replace_pooling_as_traced(module, call_as_operator)
        _save_report(_report_file(digest, named.get("is_backward", False)), report)
        on_report(report)
        if "get_decomp_fn" in named:
            # Inductor caches nothing if it cannot pickle this, and it pickles a function by name.
            named["get_decomp_fn"] = _decompositions
        return internals.compile_fx_inner(module, *arguments, **named)

    # The cache is keyed on the graph before our rewrite. The tag keeps plain Inductor's apart.
    tag = f"{torch.compiler.config.cache_key_tag} mlir_pooling {digest}"
    with torch.compiler.config.patch(cache_key_tag=tag):  # type: ignore[attr-defined]
        compiled = compile_graph(compile_aten, decompositions=_decompositions())
        if not was_cached:
            return compiled
        if reports := _saved_reports(digest):
            for report in reports:
                on_report(report)
            return compiled
        # The entry has outlived its reports, or was copied here without them.
        with internals.without_autograd_cache():
            return compile_graph(compile_aten, decompositions=_decompositions())


def _decompositions() -> dict[Any, Any]:
    return without_pooling(internals.select_decomp_table())


def _digest(graph: GraphModule) -> str:
    """A hash of all that decides the rewritten graph and its report."""
    facts = [_package_hash(), host_vector_bits(), torch.is_grad_enabled()]
    facts += torch.is_autocast_enabled("cpu"), torch.get_autocast_dtype("cpu")
    for module in graph_modules(graph):
        facts.append(module.code)
        for node in module.graph.nodes:
            value = node.meta.get("example_value")
            if node.op == "placeholder" and isinstance(value, torch.Tensor):
                strides = value.stride() if value.layout is torch.strided else None
                facts += value.shape, strides, value.dtype, value.requires_grad
            elif "pool" in node.name:
                facts.append(location_of(node))
    return hashlib.sha256(repr(facts).encode()).hexdigest()


@functools.cache
def _package_hash() -> Any:
    sources = sorted(map(str, Path(__file__).parents[2].rglob("*.py")))
    return internals.get_hash_for_files(tuple(sources))


# A graph that comes from the cache is not rewritten again, so its reports are cached beside it.


def _report_file(digest: str, is_backward: bool) -> Path:
    direction = "backward" if is_backward else "forward"
    return Path(internals.cache_dir(), "mlir_pooling", f"{digest}.{direction}.json")


def _save_report(file: Path, report: Report) -> None:
    text = json.dumps([dataclasses.asdict(entry) for entry in report.entries])
    internals.write_atomic(str(file), text, make_dirs=True)


def _saved_reports(digest: str) -> list[Report]:
    files = [_report_file(digest, is_backward) for is_backward in (False, True)]
    return [
        Report(Entry(**e | {"fused": tuple(e["fused"])}) for e in json.loads(file.read_text()))
        for file in files
        if file.exists()
    ]
