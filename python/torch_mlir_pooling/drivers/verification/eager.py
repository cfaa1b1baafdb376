"""Eager PyTorch as the oracle."""

import copy
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode

from ...backends.calling.operands import check_readable, dtype_name
from ...backends.calling.signature import Signature
from ...errors import InputError
from ...importers.pytorch.attributes import attributes_kept
from ...importers.pytorch.eager_runs import call_apart
from ...importers.pytorch.symbolic_sizes import example_size, memory_order
from ...torch_internals import pytree
from .eager_noise import Noise
from .oracle import Doubt, NoAnswerError
from .samples import STYLES, Group, Shapes, Style, draw, is_telling, is_uninitialised

_CONVERSIONS = ("to", "to_copy", "type", "type_as", "byte", "char", "short", "int", "long")


class Eager:
    """`model` is the module from which `program` was exported, or else the program itself.

    `examples` are flat. `weights` take the place of the model's own. With a `signature`, the
    results include what the model writes.
    """

    name = "eager PyTorch"

    def __init__(
        self,
        model: Any,
        program: ExportedProgram,
        examples: Sequence[Any],
        signature: Signature | None = None,
        weights: Mapping[str, Any] | None = None,
    ) -> None:
        is_exported = isinstance(model, ExportedProgram)
        try:
            self._model: Any = model.module(check_guards=False) if is_exported else model
        except Exception as error:
            raise NoAnswerError(f"PyTorch cannot run the program: {error}") from None
        self._program, self._weights = program, weights or {}
        self._examples = [v.detach() if torch.is_tensor(v) else v for v in examples]
        inputs, buffers = (signature.inputs, signature.buffers) if signature else ((), ())
        self._written = [n for n, slot in enumerate(inputs) if slot.is_written]
        self._state = [slot.name for slot in buffers]
        self._copies_inputs = signature is None
        self._noise, self._has_drawn = Noise(), False
        tensors = list(filter(torch.is_tensor, self._examples))
        self.examples: Sequence[Any] | None = self._examples if all(map(_is_set, tensors)) else None
        self.takes_any = len(tensors) == 1
        self.groups: Sequence[Group] = groups_of(program)
        self.steps: Mapping[int, float] = {}

    def first_shapes(self) -> Iterator[Shapes]:
        yield {n: list(v.shape) for n, v in enumerate(self._examples) if torch.is_tensor(v)}

    def inputs(self, shapes: Shapes) -> Iterator[list[Any]]:
        for style, keeps in zip((STYLES[0], *STYLES), _KEPT_EXAMPLES, strict=True):
            yield [
                _sample(example, shapes[n], keeps(example), style, n) if n in shapes else example
                for n, example in enumerate(self._examples)
            ]

    def run(self, inputs: Sequence[Any]) -> list[Any]:
        return self._run(inputs)

    def run_disturbed(self, inputs: Sequence[Any]) -> list[Any]:
        disturbed, folded = self._noise.disturbed, self._noise.folded
        weights = {**dict(self._model.named_parameters()), **self._weights}
        # A matrix is too large to copy, and the error of what it multiplies serves as well.
        with torch.no_grad():
            weights |= {n: folded(w) for n, w in weights.items() if getattr(w, "ndim", 0) < 2}
        return self._run(list(map(disturbed, inputs)), self._noise.around, weights)

    def is_random(self, inputs: Sequence[Any]) -> bool:
        return self._has_drawn

    def doubts(self, inputs: Sequence[Any]) -> Mapping[int, Doubt]:
        doubts = []

        def inspect(name: str, operand: Any, run: Callable[[Any], Any]) -> Any:
            was_finite = operand is not None and bool(operand.isfinite().all())
            result = run(operand)
            if name in _CONVERSIONS and _has_overflowed(operand, result):
                doubts.append(f"a float does not fit {result.dtype}, so its value is undefined")
            is_half = torch.is_tensor(result) and result.dtype is torch.float16
            if (
                is_half
                and was_finite
                and result.isinf().any()
                and _has_huge_values(operand, result)
            ):
                doubts.append(f"{name} overflows float16, and compiled code may keep more range")
            return result

        count = len(self._run(inputs, inspect))
        return dict.fromkeys(range(count), Doubt(doubts[0])) if doubts else {}

    def _run(
        self,
        inputs: Sequence[Any],
        around_op: Callable[..., Any] = lambda name, operand, run: run(operand),
        weights: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        values = [
            copy.deepcopy(value) if self._copies_inputs or n in self._written else value
            for n, value in enumerate(inputs)
        ]
        arguments = self._program.call_spec.in_spec.unflatten(values)
        # Under a mode, as under export's, attention layers keep off a fast path with other results.
        mode = _Around(around_op)
        try:
            with warnings.catch_warnings(action="ignore"), attributes_kept(self._model):
                outputs, state = call_apart(self._model, arguments, weights or self._weights, mode)
            self._has_drawn = mode.has_drawn
            written = [values[n] for n in self._written]
            return [*outputs, *written, *(state[name] for name in self._state)]
        except Exception as error:
            raise NoAnswerError(f"{self.name} cannot run the model: {error}") from None


class _Around(TorchFunctionMode):
    """Leaves each op to a function of its name, its first tensor and a way to run it on that."""

    def __init__(self, around_op: Callable[..., Any]) -> None:
        self._around_op, self._untouched = around_op, torch.get_rng_state()
        self.has_drawn = False

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").partition(".")[0].lstrip("_")
        # PyTorch does not compare these, and writes past the end of the shorter one.
        if re.search("pool.d.*_backward", name) and len(set(map(len, args[:2]))) > 1:
            raise NoAnswerError(f"the operands of {name} differ in their first size")

        def run(operand: Any) -> Any:
            return function(*(args if operand is None else (operand, *args[1:])), **kwargs or {})

        result = self._around_op(name, args[0] if args and torch.is_tensor(args[0]) else None, run)
        self.has_drawn |= not torch.equal(torch.get_rng_state(), self._untouched)
        return result


def examples_of(program: ExportedProgram) -> list[Any]:
    """A program's flat examples. If it has none, the tensors among them are without data."""
    if program.example_inputs is not None:
        return pytree.tree_leaves(program.example_inputs)
    return list(map(stand_in_for, traced_inputs(program)))


def traced_inputs(program: ExportedProgram) -> list[Any]:
    """What stood for each flat input when the program was traced."""
    pairs = zip(program.graph_signature.input_specs, program.graph.nodes, strict=False)
    return [node.meta.get("val") for spec, node in pairs if spec.kind.name == "USER_INPUT"]


def stand_in_for(fake: Any) -> Any:
    """A tensor without data that has the sizes and strides with which an input was traced."""
    if not isinstance(fake, torch.Tensor):
        return example_size(fake) if isinstance(fake, torch.SymInt) else fake
    sizes, strides = list(map(example_size, fake.shape)), list(map(example_size, fake.stride()))
    memory = torch.empty(0, dtype=fake.dtype, device="meta")
    offset = example_size(fake.storage_offset())
    return memory.set_(memory.untyped_storage(), offset, sizes, strides)


def groups_of(program: ExportedProgram) -> list[Group]:
    groups: dict[Any, list[tuple[int, int]]] = {}
    for position, fake in enumerate(traced_inputs(program)):
        for dimension, size in enumerate(fake.shape if torch.is_tensor(fake) else ()):
            if isinstance(size, torch.SymInt) and size.node.expr.free_symbols:
                groups.setdefault(size.node.expr, []).append((position, dimension))
    return list(groups.values())


def _has_overflowed(source: Any, converted: Any) -> bool:
    if not (torch.is_tensor(source) and torch.is_tensor(converted)):
        return False
    is_cut = source.is_floating_point() and "int" in dtype_name(converted)
    return is_cut and not torch.equal(converted.double(), source.double().trunc())


def _has_huge_values(*tensors: torch.Tensor) -> bool:
    """An infinity among ordinary numbers is a mask's or a logarithm's, and no overflow."""
    return any((tensor.float().nan_to_num(0, 0, 0).abs() > 2**12).any() for tensor in tensors)


def _has_data(example: torch.Tensor) -> bool:
    try:
        check_readable("", example, "cuda")
    except InputError:
        return False
    return example.numel() > 0


def _is_set(example: torch.Tensor) -> bool:
    """Whether an example holds values that somebody has put there."""
    if not _has_data(example):
        return False
    return not (example.is_floating_point() and is_uninitialised(_values_of(example)))


def _is_telling(example: torch.Tensor) -> bool:
    """Wide integers are often indices, which drawn values may not be."""
    is_data = example.is_floating_point() or "int8" in dtype_name(example)
    return _has_data(example) and (not is_data or is_telling(_values_of(example)))


def _values_of(example: torch.Tensor) -> NDArray[Any]:
    return (example.float() if example.itemsize < 4 else example).numpy(force=True)


# For each attempt in turn, which examples lend it their values.
_KEPT_EXAMPLES: tuple[Callable[[torch.Tensor], bool], ...] = (
    _is_telling,
    _is_set,
    lambda example: False,
    lambda example: False,
)


def _sample(
    example: torch.Tensor, shape: Sequence[int], keeps: bool, style: Style, seed: int
) -> torch.Tensor:
    """A tensor of this shape, laid out like the example: that repeated or cut, or else drawn."""
    if keeps and list(example.shape) == list(shape):
        return example
    if keeps:
        values = example
        for dimension, (old, new) in enumerate(zip(example.shape, shape, strict=True)):
            values = values.index_select(dimension, torch.arange(new, device=values.device) % old)
    else:
        values = torch.from_numpy(draw(shape, dtype_name(example), style, seed))
    order = memory_order(example) or list(range(len(shape)))
    device = "cpu" if example.is_meta else example.device
    return torch.empty_permuted(shape, order, dtype=example.dtype, device=device).copy_(values)
