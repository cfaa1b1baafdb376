"""A PyTorch model, exported and compiled for one setting of what export takes for granted."""

import itertools
import os
import traceback
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch

from ...backends.calling.signature import Signature
from ...backends.calling.writes import check_writable
from ...errors import CompilationError, ExecutionError, InputError
from ...importers.pytorch.aliases import storage_of
from ...importers.pytorch.eager_runs import generators_kept
from ...importers.pytorch.exported import decompose, without_spare_names
from ...importers.pytorch.flat_program import FlatProgram
from ...importers.pytorch.tracing import Trace, trace
from ...report import Report
from ...torch_internals import is_profiling, pytree
from ..verification.eager import Eager, examples_of, groups_of
from .advice import suggesting_fixed_sizes, warn_unless_verified
from .building import Built, Imported, build, refuse_saving
from .options import Options
from .torch_signature import signature_of
from .trace_key import Sensitivity, with_unit_sizes_tried
from .weights import Weights

_PACKAGE = Path(__file__).parents[2]


@dataclass(frozen=True)
class Exported:
    """`model` is a module or a program, and `flat` is the program of its `trace`, flattened."""

    model: Any
    examples: Sequence[Any]
    trace: Trace
    flat: FlatProgram
    sensitivity: Sensitivity


@dataclass(frozen=True)
class NativeVariant:
    """The graph in PyTorch, with our kernels in it. It takes its weights as arguments."""

    signature: Signature
    report: Report
    output_tree: pytree.TreeSpec | None
    flat: FlatProgram

    def run(self, weights: Weights, inputs: Sequence[Any]) -> Sequence[Any]:
        """From flat inputs to flat outputs."""
        live, traced = weights.live, self.flat.weights
        if self.flat.new_values:
            state = [live[slot.name] for slot in self.signature.state]
            check_writable([*self.signature.inputs, *self.signature.state], [*inputs, *state])
        values = [
            value.detach() if getattr(value, "requires_grad", False) else value
            for value in (*map(live.get, traced, traced.values()), *inputs)
        ]
        try:
            return self.flat.module.forward(*values)  # type: ignore[no-any-return]
        except (RuntimeError, IndexError) as error:
            # What our own code raises is no refusal by one of the model's ops.
            if Path(traceback.extract_tb(error.__traceback__)[-1].filename).is_relative_to(
                _PACKAGE
            ):
                raise
            raise ExecutionError(f"the model failed in PyTorch: {error}") from error

    def save(self, weights: Weights, path: str | os.PathLike[str]) -> None:
        refuse_saving(Options("native"))


@dataclass(frozen=True)
class WholeGraphVariant:
    """The graph as compiled code, which holds the weights that the model does not write."""

    signature: Signature
    report: Report
    output_tree: pytree.TreeSpec | None
    built: Built

    def run(self, weights: Weights, inputs: Sequence[Any]) -> Sequence[Any]:
        caller = self.built.caller(self._buffers(weights))
        if not is_profiling():
            return caller.run(inputs, as_tensors=True)
        with torch.profiler.record_function(f"torch_mlir_pooling::{self.built.options.backend}"):
            return caller.run(inputs, as_tensors=True)

    def save(self, weights: Weights, path: str | os.PathLike[str]) -> None:
        self.built.save(self._buffers(weights), path)

    def _buffers(self, weights: Weights) -> list[torch.Tensor]:
        return [weights.live[slot.name] for slot in self.signature.buffers]


Variant = NativeVariant | WholeGraphVariant


def export(
    model: Any,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    dynamic_shapes: Any,
    options: Options,
) -> Exported:
    with options.stage("export", None):
        traced = trace(model, positional, dynamic_shapes, named)
        flat = FlatProgram(traced.program)
    is_program = model is traced.program
    examples = examples_of(model) if is_program else pytree.tree_leaves((positional, dict(named)))
    # For an example that is channels last, PyTorch asks on its own whether the batch is 1.
    has_odd_layout = any(torch.is_tensor(v) and not v.is_contiguous() for v in examples)
    sensitivity = Sensitivity(
        strides=traced.asks_for_strides or flat.aliases.depends_on_strides,
        offsets=flat.aliases.reads_addresses,
        unit_sizes=traced.assumes_no_unit_sizes or (dynamic_shapes is not None and has_odd_layout),
    )
    return Exported(model, examples, traced, flat, sensitivity)


def compile_variant(exported: Exported, weights: Weights, options: Options) -> Variant:
    program, flat = exported.trace.program, exported.flat
    tree = None if program.call_spec.out_spec.is_leaf() else program.call_spec.out_spec
    if options.backend == "native":
        from ...backends.native.graph import replace_pooling

        with options.stage("compile", None):
            # A program is its own reference, and here its squeezes run as they do in PyTorch.
            signature = signature_of(program, flat, flat, fixes_ranks=exported.model is not program)
            report = replace_pooling(flat.with_writes(), strict=True, strategy=options.strategy)
        return NativeVariant(signature, report, tree, flat)
    with generators_kept(), suggesting_fixed_sizes(lambda: bool(groups_of(program))):
        built = build(import_program(exported, weights.for_compiling(), options), options)
    warn_unless_verified(built.report, options)
    return WholeGraphVariant(built.signature, built.report, tree, built)


def import_program(exported: Exported, weights: Mapping[str, Any], options: Options) -> Imported:
    """`weights` take the place of the program's own."""
    program = exported.trace.program
    with options.stage("import", None):
        _check_state_is_separate(exported.flat)
        try:
            decomposed = decompose(without_spare_names(program) if exported.flat.state else program)
        except Exception as error:
            cause = str(error).partition("\n\nWhile executing")[0]
            raise CompilationError(f"PyTorch cannot decompose the program: {cause}") from error
        flat = FlatProgram(decomposed)
        flat.weights = {name: weights.get(name, value) for name, value in flat.weights.items()}
        signature = signature_of(program, exported.flat, flat)

        def eager(model: Any = exported.model) -> Eager:
            return Eager(model, program, exported.examples, signature, weights)

        # A saved file cannot trace the model again, so it refuses what its trace does not serve.
        guards = signature.guards
        if exported.sensitivity.unit_sizes:
            guards = with_unit_sizes_tried(guards, eager(), eager(program))
        layouts = exported.sensitivity.layouts(exported.examples)
        strict = replace(signature, guards=guards, layouts=layouts)
        buffers = [flat.weights[slot.name] for slot in signature.state]
        return Imported(flat.to_module(), strict, eager, buffers)


def _check_state_is_separate(flat: FlatProgram) -> None:
    """A weight becomes a constant, which would not follow a write to memory that it shares."""
    nodes = flat.weight_nodes
    memory = {name: storage_of(flat.weights[name]) for name, n in nodes.items() if n.users}
    for written, other in itertools.product(flat.state, memory):
        if written != other and storage_of(flat.weights[written]) == memory[other]:
            raise InputError(
                f"the model writes to {written}, which shares memory with {other}, but compiled "
                'code needs separate tensors: use backend="native", or give each its own'
            )
