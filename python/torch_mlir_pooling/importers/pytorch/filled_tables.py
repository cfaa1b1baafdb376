"""Working out the tables that a model fills in slice by slice, such as a mask of shifted windows.

Each such write would become several ops on the whole table, which take long to compile.
"""

import collections
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node
from torch.fx.node import map_arg

from ...torch_internals import editable_copy
from .aliases import Aliases, Origin

_aten = torch.ops.aten
_FIRST_VALUES: dict[object, int] = {
    _aten.zeros.default: 0,
    _aten.new_zeros.default: 0,
    _aten.ones.default: 1,
    _aten.new_ones.default: 1,
}
_VIEWS, _FILL = (_aten.slice.Tensor, _aten.select.int), _aten.fill_.Tensor
_MOST_ELEMENTS = 1 << 20


def with_tables_filled(program: ExportedProgram) -> ExportedProgram:
    """The program, or a copy in which a constant stands for each table."""
    if not program.graph.find_nodes(op="call_function", target=_FILL):
        return program
    program = editable_copy(program)
    aliases = Aliases(program.graph_module)
    names = program.graph_signature.inputs_to_lifted_tensor_constants
    # `table[...] = 1` is traced as a copy of a literal tensor, which it alone reads.
    literals = {
        copy: program.constants[names[source.name]]
        for copy in program.graph.find_nodes(
            op="call_function", target=_aten.lift_fresh_copy.default
        )
        for source in copy.all_input_nodes
        if "lifted_tensor_" in names.get(source.name, "")
        and len(source.users) == len(copy.users) == 1
    }
    families = collections.defaultdict(list)
    for node, origin in aliases.origins.items():
        if isinstance(origin, Origin) and origin.owner.target in _FIRST_VALUES:
            families[origin.owner].append(node)
    for table, *parts in families.values():
        if not _is_filled_before_use(table, parts, literals):
            continue
        fills = [part for part in parts if part.target is _FILL]
        place = fills[0].all_input_nodes[1].all_input_nodes[0]
        program.constants[names[place.name]] = _contents(table, parts, literals)
        place.meta["val"] = table.meta["val"]
        place.meta.pop("tensor_meta", None)
        for fill in fills:
            target, literal = fill.all_input_nodes
            fill.replace_all_uses_with(target)
            program.graph.erase_node(fill)
            program.graph.erase_node(literal)
        table.target, table.args, table.kwargs = _aten.clone.default, (place,), {}
        for view in reversed(parts):
            if view.target in _VIEWS and not view.users:
                program.graph.erase_node(view)
    program.graph_module.recompile()
    return program


def _is_filled_before_use(
    table: Node, parts: Sequence[Node], literals: Mapping[Node, object]
) -> bool:
    """`parts` are all that share the table's memory, in the order in which they run."""
    shape, family = table.meta["val"].shape, {table, *parts}
    fills = [part for part in parts if part.target is _FILL]
    if not (
        fills and all(isinstance(size, int) for size in shape) and shape.numel() <= _MOST_ELEMENTS
    ):
        return False
    if any(part.graph is not table.graph for part in parts):
        return False
    early = [table, *(part for part in parts if not part > fills[-1])]
    return all(
        (part.target in _VIEWS or (part.target is _FILL and part.args[1] in literals))
        and len(part.all_input_nodes) == 1 + (part.target is _FILL)
        for part in early[1:]
    ) and all(user in family or user > fills[-1] for part in early for user in part.users)


def _contents(table: Node, parts: Sequence[Node], literals: Mapping[Node, object]) -> torch.Tensor:
    like = table.meta["val"]
    contents = torch.full(like.shape, _FIRST_VALUES[table.target], dtype=like.dtype)
    values: dict[Node, Any] = {**literals, table: contents}
    for part in parts:
        if (
            callable(part.target)
            and part.target in (*_VIEWS, _FILL)
            and values.keys() >= set(part.all_input_nodes)
        ):
            values[part] = part.target(*map_arg(part.args, values.__getitem__), **part.kwargs)
    return contents
