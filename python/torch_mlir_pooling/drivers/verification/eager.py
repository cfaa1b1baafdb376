"""Eager PyTorch as the oracle."""

import copy
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.overrides import TorchFunctionMode

from ...backends.calling.operands import check_readable, dtype_name
from ...backends.calling.signature import Signature
from ...errors import InputError
from ...importers.pytorch.aliases import storage_of
from ...importers.pytorch.attributes import attributes_kept
from ...importers.pytorch.eager_runs import call_apart
from ...importers.pytorch.symbolic_sizes import example_size, memory_order
from ...torch_internals import pytree
from .comparison import DISTURBANCE
from .oracle import RANDOM, NoAnswerError
from .samples import STYLES, Group, Shapes, Style, draw

# These may pick any of several equal elements.
_FREE_ON_TIES = ("topk", "sort", "kthvalue", "median")
_CONVERSIONS = ("to", "to_copy", "type", "type_as", "byte", "char", "short", "int", "long")


class Eager:
    """`model` is the module from which `program` was exported, or else the program itself.

    `examples` are flat. `weights` take the place of the model's own. With a `signature`, the
    results include what the model writes.
    """

    name = "eager PyTorch"
    must_run = True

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
        self._noise = torch.Generator().manual_seed(0)
        self.groups: Sequence[Group] = _groups_of(program)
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
        def disturb(name: str, operand: Any, result: Any, again: Callable[[Any], Any]) -> Any:
            has_indices = name == "argsort" or (name in _FREE_ON_TIES and isinstance(result, tuple))
            if has_indices and operand is not None:
                return self._with_ties_broken(operand, again)
            is_new = storage_of(result) not in (None, storage_of(operand))
            return self._disturbed(result) if is_new else result

        weights = {**dict(self._model.named_parameters()), **self._weights}
        with torch.no_grad():
            weights = {name: self._disturbed(value) for name, value in weights.items()}
        return self._run(list(map(self._disturbed, inputs)), disturb, weights)

    def doubt(self, inputs: Sequence[Any]) -> str | None:
        doubts, untouched = [], torch.get_rng_state()

        def inspect(name: str, operand: Any, result: Any, again: object) -> Any:
            if not torch.equal(torch.get_rng_state(), untouched):
                doubts.append(RANDOM)
            if name in _CONVERSIONS and _has_overflowed(operand, result):
                doubts.append(f"a float does not fit {result.dtype}, so its value is undefined")
            return result

        self._run(inputs, inspect)
        return next(iter(doubts), None)

    def _run(
        self,
        inputs: Sequence[Any],
        after_op: Callable[..., Any] | None = None,
        weights: Mapping[str, Any] | None = None,
    ) -> list[Any]:
        values = [
            copy.deepcopy(value) if self._copies_inputs or n in self._written else value
            for n, value in enumerate(inputs)
        ]
        arguments = self._program.call_spec.in_spec.unflatten(values)
        # Under a mode, as under export's, attention layers keep off a fast path with other results.
        mode = _After(after_op or (lambda name, operand, result, again: result))
        try:
            with warnings.catch_warnings(action="ignore"), attributes_kept(self._model):
                outputs, state = call_apart(self._model, arguments, weights or self._weights, mode)
            return [
                *outputs,
                *(values[n] for n in self._written),
                *map(state.__getitem__, self._state),
            ]
        except Exception as error:
            raise NoAnswerError(f"{self.name} cannot run the model: {error}") from None

    def _disturbed(self, value: Any) -> Any:
        """Small whole numbers are exact, and may be indices."""
        if not (torch.is_tensor(value) and (amount := DISTURBANCE.get(dtype_name(value)))):
            return value
        limit = 1 / amount
        if torch.equal(value, value.round().clamp(-limit, limit)):
            return value
        return (value * (1 + amount * self._uniform(value))).to(value.dtype)

    def _with_ties_broken(self, operand: torch.Tensor, again: Callable[[Any], Any]) -> Any:
        scale = operand.double().nan_to_num(0, 0, 0).abs().max().clamp(min=1e-30)
        result = again(operand + 2**-40 * scale * self._uniform(operand))

        def restored(values: torch.Tensor) -> torch.Tensor:
            if not values.is_floating_point():
                return values
            return (values if operand.is_floating_point() else values.round()).to(operand.dtype)

        return pytree.tree_map_only(torch.Tensor, restored, result)

    def _uniform(self, like: torch.Tensor) -> torch.Tensor:
        noise = torch.empty_like(like, dtype=torch.float64, device="cpu")
        return noise.uniform_(-1, 1, generator=self._noise).to(like.device)


class _After(TorchFunctionMode):
    """Shows a function each op's name, first tensor and result, and a way to run it on another."""

    def __init__(self, after_op: Callable[..., Any]) -> None:
        self._after_op = after_op

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(function, "__name__", "").partition(".")[0].lstrip("_")
        # PyTorch does not compare these, and writes past the end of the shorter one.
        if re.search("pool.d.*_backward", name) and len(set(map(len, args[:2]))) > 1:
            raise NoAnswerError(f"the operands of {name} differ in their first size")
        result = function(*args, **kwargs or {})
        operand = args[0] if args and torch.is_tensor(args[0]) else None
        return self._after_op(
            name, operand, result, lambda other: function(other, *args[1:], **kwargs or {})
        )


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
    return memory.set_(
        memory.untyped_storage(), example_size(fake.storage_offset()), sizes, strides
    )


def _groups_of(program: ExportedProgram) -> list[Group]:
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


def _has_data(example: torch.Tensor) -> bool:
    try:
        check_readable("", example, "cuda")
    except InputError:
        return False
    return example.numel() > 0


def _is_telling(example: torch.Tensor) -> bool:
    """Many examples are only for their shape: zeros, ones, or whatever `torch.empty` held."""
    if not _has_data(example):
        return False
    if example.numel() == 1 or not (example.is_floating_point() or "int8" in dtype_name(example)):
        return True
    values = example.double()
    largest = values.nan_to_num(0, 0, 0).abs().max()
    return bool(1e-30 < largest < 1e30 and (values != values.flatten()[0]).any())


# For each attempt in turn, which examples lend it their values.
_KEPT_EXAMPLES: tuple[Callable[[torch.Tensor], bool], ...] = (
    _is_telling,
    _has_data,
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
