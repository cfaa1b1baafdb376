"""A PyTorch model, compiled."""

import contextlib
import copy
import operator
import os
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NoReturn

import torch
import torch.utils._pytree as pytree
from torch.export import Dim, ExportedProgram, ShapesCollection

from ..errors import ExecutionError, InputError, PoolingError
from ..interface.checks import check_inputs
from ..interface.operands import check_readable
from ..interface.writes import Turn
from ..model_import.flat_program import FlatProgram
from ..model_import.tracing import trace
from .circumstances import Sensitivity
from .options import Options
from .saving import refuse_pickling, save
from .torch_signature import argument_specs
from .variants import Run, Variant, WholeGraphVariant, compile_variant

_REMEMBERED_CALLS = 1024
_REMEMBERED_VARIANTS = 16
_tensor_key = operator.attrgetter("shape", "dtype", "is_cpu", "layout")
_is_autocast_on = torch._C._is_any_autocast_enabled


class CompiledModel:
    """A callable with the model's own inputs and outputs, for inference. It carries `report`.

    A call that the first trace of the model does not serve, such as one under autocast, has the
    model traced and compiled again. All those variants share one set of weights.
    """

    def __init__(
        self, model: Any, example_inputs: Sequence[Any], dynamic_shapes: Any, options: Options
    ) -> None:
        with options.stage("export", None):
            traced = trace(model, example_inputs, dynamic_shapes)
            flat = FlatProgram(traced.program)
        program = traced.program
        self._model, self._options = model, options
        self._training = _training_flags(model)
        self._weights = _named_weights(flat)
        self._sensitivity = Sensitivity(
            strides=traced.asks_for_strides or flat.aliases.depends_on_strides,
            offsets=flat.aliases.reads_addresses,
            unit_sizes=traced.assumes_no_unit_sizes,
        )
        circumstances = self._sensitivity.circumstances(list(map(_example_of, flat.inputs)))
        self._first = compile_variant(program, flat, self._weights, options)
        self._variants: list[tuple[Hashable, Variant]] = [(circumstances, self._first)]
        self.report = self._first.report
        self._signature = self._first.signature
        self._input_tree, self._output_tree = program.call_spec
        self._argument_trees = argument_specs(program)
        self._returns_leaf = self._output_tree.is_leaf()
        # Only then do a tensor's shape and dtype settle how to run a call with just that tensor.
        self._has_shortcut = (
            options.backend == "native"
            and self._input_tree == pytree.tree_structure(((0,), {}))
            and not (self._sensitivity.strides or self._signature.state)
        )
        self._forget_calls()

    def _forget_calls(self) -> None:
        self._runs: dict[Hashable, Run] = {}
        self._shortcuts: dict[Hashable, Run] = {}
        self._turn = Turn()

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        # This path is a good part of a small kernel's call, hence the shortcut.
        run = None
        if (
            len(inputs) == 1
            and type(lone := inputs[0]) is torch.Tensor
            and not (named or lone.requires_grad or lone.is_nested or _is_autocast_on())
        ):
            run = self._shortcuts.get(_tensor_key(lone))
        try:
            outputs = run(*inputs) if run else self._check_and_run(inputs, named)
        except PoolingError:
            raise
        except (RuntimeError, IndexError) as error:
            raise ExecutionError(f"the model failed in PyTorch: {error}") from error
        return outputs[0] if self._returns_leaf else self._output_tree.unflatten(outputs)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.vmfb` file that IREE's tools and `torch_mlir_pooling.load` can run."""
        first = self._first
        caller = first.caller(self._weights) if isinstance(first, WholeGraphVariant) else None
        with self._turn:
            save(caller, self._options, path)

    def __deepcopy__(self, memo: dict[int, Any]) -> "CompiledModel":
        """The copy has weights and state of its own, and shares the compiled code."""
        twin = object.__new__(type(self))
        with self._turn:
            weights = copy.deepcopy(self._weights, memo)
        vars(twin).update(vars(self), _weights=weights, _variants=list(self._variants))
        twin._forget_calls()
        return twin

    def __copy__(self) -> "CompiledModel":
        return self

    def __reduce__(self) -> NoReturn:
        refuse_pickling()

    def _check_and_run(self, inputs: Sequence[Any], named: dict[str, Any]) -> Sequence[Any]:
        values = self._flatten(inputs, named)
        for slot, value in zip(self._signature.inputs, values, strict=True):
            if isinstance(value, torch.Tensor):
                check_readable(slot.name, value, self._options.device)
            elif slot.kind == "tensor":
                raise InputError(
                    f"input {slot.name} is a {type(value).__name__}, but must be a tensor"
                )
        circumstances = self._sensitivity.circumstances(values)
        key = circumstances, *(_tensor_key(v) if torch.is_tensor(v) else repr(v) for v in values)
        run = self._runs.get(key)
        if run is None:
            check_inputs(self._signature, values)
            with self._turn:
                if len(self._runs) >= _REMEMBERED_CALLS:
                    self._runs.clear()
                    self._shortcuts.clear()
                run = self._runs[key] = self._variant(circumstances, values).bound(self._weights)
                if self._has_shortcut and torch.is_tensor(values[0]) and not _is_autocast_on():
                    self._shortcuts[_tensor_key(values[0])] = run
        with self._turn if self._signature.state else contextlib.nullcontext():
            return run(*(v.detach() if getattr(v, "requires_grad", False) else v for v in values))

    def _flatten(self, inputs: Sequence[Any], named: dict[str, Any]) -> list[Any]:
        values = []
        arguments = self._signature.bind(inputs, named)
        for argument, tree, parameter in zip(
            arguments, self._argument_trees, self._signature.parameters, strict=True
        ):
            try:
                values += [argument] if tree.is_leaf() else tree.flatten_up_to(argument)
            except (ValueError, TypeError):
                raise InputError(
                    f"input {parameter.name} must be arranged as the examples were: "
                    f"{pytree.treespec_pprint(tree)}"
                ) from None
        return values

    def _variant(self, circumstances: Hashable, values: Sequence[Any]) -> Variant:
        for served, variant in self._variants:
            with contextlib.suppress(InputError):
                if served == circumstances:
                    check_inputs(variant.signature, values)
                    return variant
        program = self._trace_again(values)
        variant = compile_variant(program, FlatProgram(program), self._weights, self._options)
        if len(self._variants) >= _REMEMBERED_VARIANTS:
            del self._variants[1]
        self._variants.append((circumstances, variant))
        return variant

    def _trace_again(self, values: Sequence[Any]) -> ExportedProgram:
        examples = [v.detach() if torch.is_tensor(v) else v for v in values]
        shapes = ShapesCollection()  # type: ignore[no-untyped-call]
        for slot, example in zip(self._signature.inputs, examples, strict=True):
            if None in slot.shape and not self._sensitivity.offsets:
                shapes[example] = [Dim.AUTO if size is None else None for size in slot.shape]
        positional, named = self._input_tree.unflatten(examples)
        model = self._model.module() if isinstance(self._model, ExportedProgram) else self._model
        with _in_modes(self._training):
            return trace(model, positional, shapes if len(shapes) else None, named).program


def _example_of(node: torch.fx.Node) -> Any:
    """A tensor without data that has the sizes and strides with which `node` was traced."""
    fake = node.meta.get("val")
    if not isinstance(fake, torch.Tensor):
        return fake

    def hinted(size: Any) -> int:
        return int(size if isinstance(size, int) else size.node.hint or 2)

    sizes, strides = list(map(hinted, fake.shape)), list(map(hinted, fake.stride()))
    memory = torch.empty(0, device="meta")
    return memory.set_(memory.untyped_storage(), hinted(fake.storage_offset()), sizes, strides)


def _named_weights(flat: FlatProgram) -> dict[str, Any]:
    """The weights that have the same name in every trace. Literal tensors are only numbered."""
    return {
        name: value.detach() if getattr(value, "grad_fn", None) else value
        for name, value in flat.weights.items()
        if "lifted_tensor_" not in name
    }


def _training_flags(model: Any) -> list[tuple[torch.nn.Module, bool]]:
    modules = model.modules() if isinstance(model, torch.nn.Module) else ()
    return [(module, module.training) for module in modules]


@contextlib.contextmanager
def _in_modes(flags: Sequence[tuple[torch.nn.Module, bool]]) -> Iterator[None]:
    """Give modules these training flags for a while, as their owner may have changed them."""
    present = [(module, module.training) for module, _ in flags]
    try:
        for module, is_training in flags:
            module.training = is_training
        yield
    finally:
        for module, is_training in present:
            module.training = is_training
