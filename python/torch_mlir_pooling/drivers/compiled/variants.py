"""A PyTorch program compiled for one setting of what export takes for granted."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.export import ExportedProgram
from torch_mlir import ir

from ...backends.calling.caller import Caller
from ...backends.calling.operands import Executable, check_readable, to_operand
from ...backends.calling.signature import Signature
from ...backends.calling.writes import check_writable
from ...errors import CompilationError, InputError
from ...importers.pytorch.aliases import storage_of
from ...importers.pytorch.exported import decompose, without_spare_names
from ...importers.pytorch.flat_program import FlatProgram
from ...report import Report
from .building import build
from .options import Options
from .torch_signature import signature_of

Run = Callable[..., Sequence[Any]]
Weights = Mapping[str, Any]


@dataclass(frozen=True)
class NativeVariant:
    """The graph in PyTorch, with our kernels in it. It takes its weights as arguments."""

    signature: Signature
    report: Report
    flat: FlatProgram

    def bound(self, weights: Weights) -> Run:
        """The function from flat inputs to flat outputs, with these weights."""
        values = {name: _detached(weights.get(name, w)) for name, w in self.flat.weights.items()}
        run = functools.partial(self.flat.module.forward, *values.values())
        if not self.flat.new_values:
            return run
        slots = [*self.signature.inputs, *self.signature.state]
        state = [values[slot.name] for slot in self.signature.state]

        def run_checked(*inputs: Any) -> Any:
            check_writable(slots, [*inputs, *state])
            return run(*inputs)

        return run_checked


@dataclass(frozen=True)
class WholeGraphVariant:
    """The graph as compiled code, which holds the weights that the model does not write."""

    signature: Signature
    report: Report
    executable: Executable
    options: Options

    def caller(self, weights: Weights) -> Caller:
        state = [weights[slot.name] for slot in self.signature.state]
        return Caller(self.signature, self.executable, state, self.options.device)

    def bound(self, weights: Weights) -> Run:
        """The function from flat inputs to flat outputs, with the state in these weights."""
        caller, name = self.caller(weights), f"torch_mlir_pooling::{self.options.backend}"

        def run(*inputs: Any) -> list[Any]:
            # A tensor can be unreadable though one of the same type and shape was fine before.
            for slot, value in zip(self.signature.inputs, inputs, strict=True):
                if slot.kind == "tensor":
                    check_readable(slot.name, value, self.options.device)
            if not torch._C._autograd._profiler_enabled():
                return caller.run(inputs, as_tensors=True)
            with torch.profiler.record_function(name):
                return caller.run(inputs, as_tensors=True)

        return run


Variant = NativeVariant | WholeGraphVariant


def compile_variant(
    program: ExportedProgram, exported: FlatProgram, weights: Weights, options: Options
) -> Variant:
    """`exported` is `program` flattened, and `weights` take the place of the program's own."""
    if options.backend == "native":
        from ...backends.native.graph import replace_pooling

        with options.stage("compile", None):
            signature = signature_of(program, exported, exported)
            report = replace_pooling(exported.with_writes(), strict=True, strategy=options.strategy)
        return NativeVariant(signature, report, exported)
    module, signature = import_program(program, exported, weights, options)
    state = [to_operand(weights[slot.name]) for slot in signature.state]
    executable, report = build(module, options, state)
    return WholeGraphVariant(signature, report, executable, options)


def import_program(
    program: ExportedProgram, exported: FlatProgram, weights: Weights, options: Options
) -> tuple[ir.Module, Signature]:
    with options.stage("import", None):
        _check_state_is_separate(exported)
        try:
            decomposed = decompose(without_spare_names(program) if exported.state else program)
        except Exception as error:
            cause = str(error).partition("\n\nWhile executing")[0]
            raise CompilationError(f"PyTorch cannot decompose the program: {cause}") from error
        flat = FlatProgram(decomposed)
        flat.weights = {name: weights.get(name, value) for name, value in flat.weights.items()}
        signature = signature_of(program, exported, flat)
        return flat.to_module(), signature


def _check_state_is_separate(flat: FlatProgram) -> None:
    """A weight becomes a constant, which would not follow a write to memory that it shares."""
    memory = {
        name: storage_of(flat.weights[name]) for name, n in flat.weight_nodes.items() if n.users
    }
    for written, other in itertools.product(flat.state, memory):
        if written != other and storage_of(flat.weights[written]) == memory[other]:
            raise InputError(
                f"the model writes to {written}, which shares memory with {other}, but compiled "
                'code needs separate tensors: use backend="native", or give each its own'
            )


def _detached(value: Any) -> Any:
    return value.detach() if isinstance(value, torch.Tensor) else value
