"""An exported graph with its weights, inputs, outputs and writes told apart."""

import copy
import math
import operator
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx import GraphModule, Node
from torch_mlir import ir

from ...torch_internals import HigherOrderOperator
from .aliases import Aliases
from .fx_graphs import restore_global_pooling
from .importer import import_graph

_aten = torch.ops.aten
_MUTATIONS = (
    OutputKind.BUFFER_MUTATION,
    OutputKind.PARAMETER_MUTATION,
    OutputKind.USER_INPUT_MUTATION,
)
# torch-mlir's importer does not know these functions of sizes, but it knows the ops.
_INTEGER_OPS: dict[Any, Any] = {
    torch.sym_min: torch.ops.prim.min.int,
    torch.sym_max: torch.ops.prim.max.int,
    operator.mod: _aten.remainder.int,
    torch.sym_float: _aten.Float.Scalar,
    torch.sym_int: _aten.Int.float,
    math.trunc: _aten.Int.float,
    operator.or_: _aten.__or__.bool,
    operator.and_: _aten.__and__.bool,
    torch.sym_not: _aten.__not__.default,
}


class FlatProgram:
    """A private copy of an exported graph, from the user's flat inputs to their flat outputs.

    `weights` has the values of the placeholders that come before those inputs, by their names in
    the model, and `weight_nodes` has those placeholders. A decomposed graph does not write: it
    computes the `new_values` of the placeholders that the model writes.
    """

    def __init__(self, program: ExportedProgram) -> None:
        self.module: GraphModule = copy.deepcopy(program.graph_module)
        graph, signature = self.module.graph, program.graph_signature
        pairs = list(zip(signature.input_specs, graph.find_nodes(op="placeholder"), strict=True))
        self.inputs = [node for spec, node in pairs if spec.kind is InputKind.USER_INPUT]
        self.weight_nodes = {spec.target: node for spec, node in pairs if spec.target}
        stored = {**program.state_dict, **program.constants}
        self.weights: dict[str, Any] = {name: stored[name] for name in self.weight_nodes}
        by_name = {spec.arg.name: node for spec, node in pairs if not spec.target}
        produced: Any = graph.output_node().args[0]
        self.outputs: list[Any] = []
        self.new_values: dict[Node, Node] = {}
        for spec, value in zip(signature.output_specs, produced, strict=True):
            if spec.kind is OutputKind.USER_OUTPUT:
                self.outputs.append(value)
            elif spec.kind in _MUTATIONS:
                is_input = spec.kind is OutputKind.USER_INPUT_MUTATION
                targets = by_name if is_input else self.weight_nodes
                self.new_values[targets[spec.target or ""]] = value
        self._return([*self.outputs, *self.new_values.values()])
        # A region under `no_grad` or autocast is one node, which does not say that it writes.
        graph.eliminate_dead_code(
            lambda n: n.is_impure() or isinstance(n.target, HigherOrderOperator)
        )
        restore_global_pooling(self.module)
        self.aliases = Aliases(self.module)
        self.written = self.aliases.written | self.new_values.keys()
        self.state = {name: n for name, n in self.weight_nodes.items() if n in self.written}

    def with_writes(self) -> GraphModule:
        """The graph as PyTorch can run it: it stores the new values, and returns the outputs."""
        graph = self.module.graph
        values = [*self.outputs, *self.new_values.values()]
        with graph.inserting_before(graph.output_node()):
            for position, origin in enumerate(self.aliases.outputs):
                # This is the old value of something that is about to be overwritten.
                if origin is not None and origin.owner in self.new_values:
                    values[position] = self._like(values[position], _aten.clone.default)
            count = len(self.outputs)
            for target, value in zip(self.new_values, values[count:], strict=True):
                self._like(target, _aten.copy_.default, value)
        self._return(values[:count])
        self.module.recompile()
        return self.module

    def to_module(self) -> ir.Module:
        """Import a decomposed graph, consuming it.

        The function takes and returns what `interface.signature.Signature` says of compiled code.
        """
        graph = self.module.graph
        results = [value for value in self.outputs if isinstance(value, Node)]
        with graph.inserting_before(graph.output_node()):
            for target in (*self.inputs, *self.state.values()):
                if target in self.new_values:
                    results.append(self._conformed(self.new_values[target], target))
        self._return(results)
        last = graph.find_nodes(op="placeholder")[-1:]
        for node in self.state.values():
            if node not in last:
                last[0].append(node)
                last = [node]
        constants = {n: n.meta.get("val") for n in self.inputs if not is_run_time_value(n)}
        for name, node in self.weight_nodes.items():
            if name not in self.state:
                constants[node] = self.weights[name]
        for node, value in constants.items():
            if isinstance(value, torch.Tensor):
                _copy_for_lists(node)
            node.replace_all_uses_with(value)
            graph.erase_node(node)
        for function, op in _INTEGER_OPS.items():
            for node in graph.find_nodes(op="call_function", target=function):
                is_integer = isinstance(node.meta["val"], torch.SymInt)
                is_bitwise = is_integer and op.__name__.startswith("__")
                node.target = function if is_bitwise else op
        return import_graph(self.module)

    def _return(self, values: list[Any]) -> None:
        self.module.graph.output_node().args = (tuple(values),)

    def _like(self, first: Node, op: Any, *others: Node) -> Node:
        """A new call whose result has the type of its first operand."""
        call = self.module.graph.call_function(op, (first, *others))
        call.meta["val"] = first.meta["val"]
        return call

    def _conformed(self, value: Node, target: Node) -> Node:
        """Export may leave out the copy that broadcasts and casts a new value to its target."""
        found, wanted = value.meta["val"], target.meta["val"]
        if (str(found.shape), found.dtype) == (str(wanted.shape), wanted.dtype):
            return value
        return self._like(target, _aten.copy.default, value)


def is_run_time_value(node: Node) -> bool:
    return isinstance(node.meta.get("val"), torch.Tensor | torch.SymInt)


def _copy_for_lists(constant: Node) -> None:
    """torch-mlir imports a tensor that is an argument, but not one in a list."""
    for user in list(constant.users):
        if any(isinstance(a, list | tuple) and any(e is constant for e in a) for a in user.args):
            with constant.graph.inserting_before(user):
                copied = constant.graph.call_function(torch.ops.aten.clone.default, (constant,))
            copied.meta = user.meta | {"val": constant.meta["val"]}
            copied.meta.pop("tensor_meta", None)
            user.replace_input_with(constant, copied)
