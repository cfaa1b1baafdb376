"""A PyTorch model, compiled."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
import torch.utils._pytree as pytree
from torch.export import ExportedProgram

from ..errors import ExecutionError, InputError
from ..interface.operands import Executable, Operand
from ..model_import.exported import FlatProgram, decompose, export
from ..report import Report
from ..toolchain.pipeline import FX_TO_BACKEND
from .options import Options, build
from .signature import Signature

_REMEMBERED_SHAPES = 1024
_INTEGER_OF_WIDTH = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}
_key = operator.attrgetter("shape", "dtype", "is_cpu", "layout")


class CompiledModel:
    """A callable with the model's own inputs and outputs, for inference. It carries `report`."""

    def __init__(
        self,
        program: ExportedProgram,
        signature: Signature,
        run: Callable[..., Sequence[Any]],
        report: Report,
    ) -> None:
        self.report = report
        self._run = run
        self._signature = signature
        self._accepted: set[Any] = set()
        self._input_tree, self._output_tree = program.call_spec
        positional, named = self._input_tree.children()
        self._keywords = list(named.context)
        self._takes_leaves = not self._keywords and all(c.is_leaf() for c in positional.children())
        self._returns_leaf = self._output_tree.is_leaf()

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        # This path is a good part of a small kernel's call, hence the shortcuts.
        if named or not self._takes_leaves:
            inputs = self._flatten(inputs, named)
        lone = inputs[0] if len(inputs) == 1 and type(inputs[0]) is torch.Tensor else None
        if lone is None or lone.requires_grad or _key(lone) not in self._accepted:
            inputs = self._checked(inputs)
        outputs = self._run(*inputs)
        return outputs[0] if self._returns_leaf else self._output_tree.unflatten(outputs)

    def _checked(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        keys = [_key(v) if isinstance(v, torch.Tensor) else repr(v) for v in inputs]
        key = keys[0] if len(keys) == 1 else tuple(keys)
        if key not in self._accepted:
            self._signature.check(inputs)
            if len(self._accepted) >= _REMEMBERED_SHAPES:
                self._accepted.clear()
            self._accepted.add(key)
        return tuple([v.detach() if getattr(v, "requires_grad", False) else v for v in inputs])

    def _flatten(self, inputs: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        if set(named) == set(self._keywords):
            leaves, tree = pytree.tree_flatten(
                (inputs, {key: named[key] for key in self._keywords})
            )
            if tree == self._input_tree:
                return tuple(leaves)
        raise InputError(
            "the inputs must be arranged as the examples were: "
            f"{pytree.treespec_pprint(self._input_tree)}"
        )


def compile_torch(
    model: object, example_inputs: Sequence[Any], dynamic_shapes: Any, options: Options
) -> CompiledModel:
    with options.stage("export", None):
        program = export(model, example_inputs, dynamic_shapes)
        if options.backend != "native":
            program = decompose(program)
        flat = FlatProgram(program)
        signature = Signature(program, flat.inputs, options.device)
    if options.backend == "native":
        from ..backends.native.graph import replace_pooling

        with options.stage("compile", None):
            report = replace_pooling(flat.module, strict=True, strategy=options.strategy)
        return CompiledModel(
            program, signature, functools.partial(flat.module.forward, *flat.weights), report
        )
    with options.stage("import", None):
        outputs = [
            o.meta["val"] if isinstance(o, torch.fx.Node) else _Fixed(o) for o in flat.outputs
        ]
        module, kept = flat.to_module()
    executable, report = build(module, FX_TO_BACKEND, options)
    return CompiledModel(program, signature, WholeGraph(executable, kept, outputs), report)


class _Fixed:
    """An output that export found to be constant."""

    def __init__(self, value: Any) -> None:
        self.value = value


class WholeGraph:
    """An executable over arrays, as a function of tensors."""

    def __init__(self, executable: Executable, kept: Sequence[int], outputs: Sequence[Any]) -> None:
        self.executable = executable
        self._kept = kept
        self._outputs = outputs

    def __call__(self, *inputs: Any) -> list[Any]:
        tensors = [value for value in inputs if isinstance(value, torch.Tensor)]
        try:
            results = iter(self.executable([to_operand(inputs[n]) for n in self._kept]))
        except ExecutionError as error:
            shapes = ", ".join(str(list(tensor.shape)) for tensor in tensors)
            raise ExecutionError(f"{error} (input shapes: {shapes})") from None
        device = tensors[0].device if tensors else "cpu"
        return [
            like.value if isinstance(like, _Fixed) else _from_operand(next(results), like, device)
            for like in self._outputs
        ]


def to_operand(value: Any) -> Operand:
    if not isinstance(value, torch.Tensor):
        return int(value)
    dense = value.cpu().resolve_conj().resolve_neg().contiguous()
    return (
        dense if dense.is_complex() else dense.view(_INTEGER_OF_WIDTH[dense.element_size()])
    ).numpy()


def _from_operand(result: Operand, like: Any, device: Any) -> Any:
    if not isinstance(result, np.ndarray):
        return result
    return torch.from_numpy(result).view(like.dtype).to(device)
