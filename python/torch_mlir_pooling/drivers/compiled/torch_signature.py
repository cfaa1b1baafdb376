"""The signature of an exported program."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.fx import Node

from ...backends.calling.operands import dtype_name
from ...backends.calling.signature import Parameter, Signature, Slot
from ...backends.calling.trees import Tree
from ...importers.pytorch.flat_program import FlatProgram, is_run_time_value
from ...torch_internals import pytree
from .guards import guards_of

_SCALAR_DTYPES = {
    (bool, torch.SymBool): "bool",
    (int, torch.SymInt): "int64",
    (float, torch.SymFloat): "float64",
}


def signature_of(
    program: ExportedProgram, exported: FlatProgram, flat: FlatProgram, fixes_ranks: bool = True
) -> Signature:
    """`exported` is the program as it is, and `flat` is the form of it that will run."""
    parameters, names = _parameters_of(program)
    inputs = [
        _slot(name, node, is_written=node in flat.written)
        if is_run_time_value(node)
        else Slot(name, "constant", value=node.meta.get("val"))
        for name, node in zip(names, flat.inputs, strict=True)
    ]
    # Only the program as it was exported knows whether an output is an input or merely equals it.
    owners = [*exported.inputs, *(exported.weight_nodes[name] for name in flat.state)]
    positions = {node: n for n, node in enumerate(owners) if node not in exported.new_values}
    outputs: list[Slot] = []
    for value, origin in zip(flat.outputs, exported.aliases.outputs, strict=False):
        name = f"output {len(outputs)}"
        same_as = None if origin is None or origin.is_view else positions.get(origin.owner)
        is_node = isinstance(value, Node)
        outputs.append(
            _slot(name, value, same_as=same_as) if is_node else Slot(name, "constant", value=value)
        )
    return Signature(
        parameters,
        inputs,
        outputs,
        _tree_of(program.call_spec.out_spec),
        guards_of(program, flat, names, fixes_ranks),
        [_slot(name, node, is_written=True) for name, node in flat.state.items()],
        layouts=[],
    )


def argument_specs(program: ExportedProgram) -> list[pytree.TreeSpec]:
    """The nesting of each argument, the positional ones first."""
    return [spec for group in program.call_spec.in_spec.children() for spec in group.children()]


def _parameters_of(program: ExportedProgram) -> tuple[list[Parameter], list[str]]:
    """The parameters, and the name of each input as the user would write it."""
    positional, named = program.call_spec.in_spec.children()
    count = positional.num_children
    declared = getattr(program.module_call_graph[0].signature, "forward_arg_names", None) or ()
    first = declared[:count] if len(declared) >= count else [f"args[{n}]" for n in range(count)]
    parameters: list[Parameter] = []
    names: list[str] = []
    for name, spec in zip([*first, *named.context], argument_specs(program), strict=True):
        parameters.append(Parameter(name, _tree_of(spec), keyword_only=len(parameters) >= count))
        paths, _ = pytree.tree_flatten_with_path(spec.unflatten([0] * spec.num_leaves))
        names += [name + pytree.keystr(path) for path, _ in paths]
    return parameters, names


def _tree_of(spec: pytree.TreeSpec) -> Tree:
    """A container that JSON lacks, such as a named tuple or a dataclass, becomes a tuple."""
    if spec.is_leaf():
        return None
    children = [_tree_of(child) for child in spec.children()]
    keys: Sequence[Any] = spec.context if isinstance(spec.context, list) else ()
    is_dict = isinstance(spec.type, type) and issubclass(spec.type, dict)
    if is_dict and len(keys) == len(children) and all(isinstance(key, str | int) for key in keys):
        return {"dict": children, "keys": list(keys)}
    return {"list" if spec.type is list else "tuple": children}


def _slot(name: str, node: Node, **details: Any) -> Slot:
    example = node.meta.get("val")
    if isinstance(example, torch.Tensor):
        shape = [
            int(size) if isinstance(size, int) or size.node.expr.is_number else None
            for size in example.shape
        ]
        return Slot(name, "tensor", dtype_name(example), shape, **details)
    dtypes = (dtype for kinds, dtype in _SCALAR_DTYPES.items() if isinstance(example, kinds))
    return Slot(name, "scalar", next(dtypes, ""), **details)
