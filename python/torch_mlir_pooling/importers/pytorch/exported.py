"""Exporting a PyTorch model, and decomposing it into ops that torch-mlir takes."""

import contextlib
import copy
import operator
import re
import warnings
from collections.abc import Mapping
from typing import Any, Literal

import torch
from torch.export import ExportedProgram
from torch_mlir.extras.fx_decomp_util import get_decomposition_table

from ...torch_internals import editable_copy, sizes_may_be_one, suggest_memory_format
from .addresses import as_strided_scatter, index_in_place_of_as_strided
from .aliases import Aliases, rounds_by_layout
from .decompositions import with_our_rules
from .decompositions.resizes import nearest_with_channels_last
from .filled_tables import with_tables_filled
from .fx_graphs import (
    ALIASES,
    pooling_name,
    remove_aliases,
    restore_global_pooling,
    settle_fixed_sizes,
    without_pooling,
)
from .locations import refusal
from .symbolic_sizes import pools_keep_sizes_dynamic, strides_make_no_guards

_AS_STRIDED_SCATTER = torch.ops.aten.as_strided_scatter.default


def decompose(
    program: ExportedProgram, table: Mapping[Any, Any] | Literal["ours"] | None = "ours"
) -> ExportedProgram:
    """A copy of `program` under a table of decompositions, less those of pooling.

    None stands for torch-mlir's table, and "ours" for that table with our rules, for whole models.
    """
    if isinstance(table, str):
        _refuse_what_decomposes_wrongly(program.graph)
        _refuse_mistaken_strides(program.graph_module)
        program = with_tables_filled(program)
        table = with_our_rules(get_decomposition_table())
    table = without_pooling(get_decomposition_table() if table is None else table)
    calls = {node.target for node in program.graph.nodes if node.op == "call_function"}
    only_pools = all(map(pooling_name, calls - {operator.getitem, *ALIASES}))
    # Autocast's casts enter the graph only when it is traced again.
    if table and (torch.is_autocast_enabled("cpu") or not only_pools):
        # Our decompositions may change strides, so what depends on those is settled first.
        if Aliases(program.graph_module).depends_on_strides:
            program = _retraced(program, {_AS_STRIDED_SCATTER: as_strided_scatter})
            index_in_place_of_as_strided(program.graph_module)
        program = _retraced(_ready_for_decomposing(program), table)
    else:
        # Retracing is slow. The importer changes the graph, though, so that is copied.
        program = editable_copy(program)
    if table:
        remove_aliases(program.graph)
    settle_fixed_sizes(program.graph)
    restore_global_pooling(program.graph_module)
    return program


def _ready_for_decomposing(program: ExportedProgram) -> ExportedProgram:
    """Keep what a decomposition may lose: the strides that an op heeds, and autocast's cast."""
    program = editable_copy(program)
    for pad in program.graph.find_nodes(op="call_function", target=torch.ops.aten.pad.default):
        source = pad.args[0]
        if (dtype := pad.meta["val"].dtype) != source.meta["val"].dtype:
            with program.graph.inserting_before(pad):
                cast = program.graph.call_function(torch.ops.aten.to.dtype, (source, dtype))
            cast.meta = pad.meta | {"val": source.meta["val"].to(dtype)}
            pad.update_arg(0, cast)
    aliases = Aliases(program.graph_module)
    for node in filter(rounds_by_layout, program.graph.nodes):
        source = node.args[0].meta["val"]
        if source.shape[1] > 3 and source.movedim(1, -1).is_contiguous():
            node.target = nearest_with_channels_last
    for node in program.graph.find_nodes(op="call_function", target=torch.ops.aten.view.default):
        if aliases.origins[node].owner not in aliases.written:
            node.target = torch.ops.aten.reshape.default
    program.graph_module.recompile()
    return program


def _refuse_what_decomposes_wrongly(graph: torch.fx.Graph) -> None:
    for node in graph.find_nodes(op="call_function", target=operator.getitem):
        source, position = node.args
        if "flash_attention_for_cpu" in str(source.target) and position == 1 and node.users:
            raise refusal(source, "PyTorch's decomposition does not compute its second result")


def _refuse_mistaken_strides(module: torch.fx.GraphModule) -> None:
    """Tracing takes the result of a 3-D convolution for contiguous, where eager's may not be."""
    for node in sorted(Aliases(module).owners_whose_strides_matter(), key=str):
        if re.match(r"aten\.conv(3d|_transpose3d|olution)\.", str(node.target)):
            operands = (operand.meta["val"] for operand in node.all_input_nodes[:2])
            is_last = torch.channels_last_3d in map(suggest_memory_format, operands)
            if is_last and suggest_memory_format(node.meta["val"]) is torch.contiguous_format:
                raise refusal(
                    node,
                    "PyTorch's tracer loses its channels-last strides, and the model writes "
                    "through a reshape or reads by address. Make its operands contiguous",
                )


def with_every_buffer_stored(program: ExportedProgram) -> ExportedProgram:
    """torch-mlir looks for each buffer in the state dict, which lacks the non-persistent ones."""
    buffers = program.graph_signature.non_persistent_buffers
    program = editable_copy(program, own_graph=False)
    program.state_dict.update({name: program.constants[name] for name in buffers})
    return program


def without_spare_names(program: ExportedProgram) -> ExportedProgram:
    """Give each unread buffer a tensor of its own.

    A shared buffer is read under just one of its names. PyTorch cannot decompose a write to it
    while the other names stand for the same memory.
    """
    program = editable_copy(program)
    for node in program.graph.find_nodes(op="placeholder"):
        if not node.users and (name := program.graph_signature.inputs_to_buffers.get(node.name)):
            stored = program.state_dict if name in program.state_dict else program.constants
            stored[name], node.meta["val"] = stored[name].clone(), node.meta["val"].clone()
    return program


def _retraced(program: ExportedProgram, table: dict[Any, Any]) -> Any:
    # With examples PyTorch would also trace its check of the guards, which fails on some views.
    program = copy.copy(program)
    program.example_inputs = None
    with warnings.catch_warnings(), pools_keep_sizes_dynamic(), strides_make_no_guards():
        # PyTorch trips over its own deprecations when it copies a program.
        warnings.simplefilter("ignore", FutureWarning)
        if any(limits.lower < 2 for limits in program.range_constraints.values()):
            with contextlib.suppress(Exception), sizes_may_be_one():
                return program.run_decompositions(table)
        return program.run_decompositions(table)
