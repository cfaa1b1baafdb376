"""Exporting a PyTorch model, and importing the exported program."""

import contextlib
import copy
import functools
import operator
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.fx.experimental import _config as shape_config
from torch_mlir import ir
from torch_mlir.extras.fx_decomp_util import get_decomposition_table
from torch_mlir.extras.fx_importer import FxImporter

from ..errors import CompilationError, InputError
from ..toolchain.context import new_context
from .fx_graphs import (
    ALIASES,
    pooling_name,
    remove_aliases,
    restore_global_pooling,
    settle_fixed_sizes,
    without_pooling,
)
from .literals import BufferLiterals


def export(model: object, example_inputs: Sequence[Any], dynamic_shapes: Any) -> ExportedProgram:
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise InputError("dynamic_shapes is given, but an ExportedProgram has its own already")
        return model
    if not isinstance(model, torch.nn.Module):
        raise InputError(
            f"model is a {type(model).__name__}, but must be an nn.Module, an ExportedProgram, "
            "an ONNX ModelProto or the path of an ONNX file"
        )
    trace = functools.partial(
        torch.export.export, model, tuple(example_inputs), dynamic_shapes=dynamic_shapes
    )
    if dynamic_shapes is not None:
        # Otherwise export assumes that no size is 1, not even a pool's output, and bounds the
        # inputs to match. Not every model can be traced without that assumption.
        with contextlib.suppress(Exception), shape_config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
            return trace()
    try:
        return trace()
    except Exception as error:
        raise InputError(f"torch.export cannot trace the model on these inputs: {error}") from error


def decompose(program: ExportedProgram, table: Mapping[Any, Any] | None = None) -> ExportedProgram:
    """A copy of `program` under torch-mlir's decompositions, or `table`, less those of pooling."""
    table = without_pooling(get_decomposition_table() if table is None else table)
    calls = {node.target for node in program.graph.nodes if node.op == "call_function"}
    if table and not all(map(pooling_name, calls - {operator.getitem, *ALIASES})):
        with warnings.catch_warnings():
            # PyTorch trips over its own deprecations when it copies a program.
            warnings.simplefilter("ignore", FutureWarning)
            program = program.run_decompositions(table)
    else:
        # Retracing is slow. The importer changes the graph, though, so that is copied.
        program = copy.copy(program)
        program._graph_module = copy.deepcopy(program.graph_module)
    if table:
        remove_aliases(program.graph)
    settle_fixed_sizes(program.graph)
    restore_global_pooling(program.graph_module)
    return program


class FlatProgram:
    """A private copy of an exported graph, from the user's flat inputs to their flat outputs.

    `weights` are the values of the placeholders that come before those inputs.
    """

    def __init__(self, program: ExportedProgram) -> None:
        self.module = copy.deepcopy(program.graph_module)
        stored = {**program.state_dict, **program.constants}
        signature = program.graph_signature
        weights = [
            stored[spec.target or ""]
            for spec in signature.input_specs
            if spec.kind is not InputKind.USER_INPUT
        ]
        self.weights = [w.detach() if isinstance(w, torch.Tensor) else w for w in weights]
        self.inputs = self.module.graph.find_nodes(op="placeholder")[len(weights) :]
        output = self.module.graph.output_node()
        produced: Any = output.args[0]
        self.outputs = [
            value
            for value, spec in zip(produced, signature.output_specs, strict=True)
            if spec.kind is OutputKind.USER_OUTPUT
        ]
        output.args = (tuple(self.outputs),)
        self.module.graph.eliminate_dead_code()
        restore_global_pooling(self.module)

    def to_module(self) -> tuple[ir.Module, list[int]]:
        """Import the graph, consuming it. Returns the positions of the inputs that remain.

        Constant inputs and outputs stay outside the IR.
        """
        graph = self.module.graph
        for node, weight in zip(graph.find_nodes(op="placeholder"), self.weights, strict=False):
            node.replace_all_uses_with(weight)
            graph.erase_node(node)
        kept = []
        for position, node in enumerate(self.inputs):
            if isinstance(node.meta.get("val"), torch.Tensor | torch.SymInt):
                kept.append(position)
            else:
                node.replace_all_uses_with(node.meta.get("val"))
                graph.erase_node(node)
        output = graph.output_node()
        produced: Any = output.args[0]
        pairs = zip(produced, self.outputs, strict=True)
        output.args = (tuple(now for now, was in pairs if isinstance(was, torch.fx.Node)),)
        importer = FxImporter(context=new_context(), hooks=BufferLiterals())
        try:
            importer.import_graph_module(self.module)
        except (AssertionError, KeyError, NotImplementedError, TypeError, ValueError) as error:
            raise CompilationError(f"torch-mlir cannot import the graph: {error}") from error
        return importer.module, kept
