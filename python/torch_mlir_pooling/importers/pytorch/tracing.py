"""Exporting a module, with the parts of its behaviour that `torch.export` alone would lose."""

import contextlib
import copy
import io
import logging
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple
from unittest import mock

import torch
from torch.export import ExportedProgram, ShapesCollection
from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode
from torch.overrides import TorchFunctionMode

from ...errors import InputError
from ...torch_internals import pytree, sizes_may_be_one
from .aliases import Aliases, storage_of
from .attributes import Snapshot, attributes_kept, recording_reads
from .eager_runs import generators_kept, refuse_python_state
from .locations import failing_line
from .symbolic_sizes import pools_keep_sizes_dynamic, strides_make_no_guards

_STRIDE_QUERIES = (torch.Tensor.is_contiguous, torch.Tensor.stride, torch.Tensor.dim_order)
# These compute the same whether or not a size is 1.
_BLIND_TO_UNIT_SIZES = frozenset(
    """matmul __matmul__ bmm baddbmm linear einsum scaled_dot_product_attention
    multi_head_attention_forward reshape view flatten unflatten contiguous copy_ __setitem__
    """.split()  # noqa: SIM905
)
_DATA: Any = torch.Tensor.data


def _contiguous(tensor: torch.Tensor, **options: Any) -> Any:
    """If the op returned its operand, the tracer would take later uses of that for its result."""
    return torch.ops.aten.contiguous.default(torch.ops.aten.alias.default(tensor), **options)


def _masked_select(input: torch.Tensor, mask: torch.Tensor) -> Any:
    """The tracer would bound the result by the input's size before it is broadcast."""
    return torch.ops.aten.masked_select(*torch.ops.aten.broadcast_tensors([input, mask]))


# Export records nothing for `.data`, nor for `contiguous` if the example is contiguous already.
_TRACEABLE: dict[Any, Callable[..., Any]] = {
    _DATA.__get__: torch.ops.aten.detach.default,
    torch.Tensor.contiguous: _contiguous,
    **dict.fromkeys((torch.masked_select, torch.Tensor.masked_select), _masked_select),
}


class Trace(NamedTuple):
    """A program, and what it holds for without saying so.

    If the model `asks_for_strides`, the program has the answers for the examples' strides. If it
    `assumes_no_unit_sizes`, it was traced as if some dynamic size were at least 2. It has the
    values of the attributes in `settings` as constants, and writes to each of the
    `assigned_buffers` where the model would put another tensor in its place.
    """

    program: ExportedProgram
    asks_for_strides: bool = False
    assumes_no_unit_sizes: bool = False
    settings: Collection[str] = ()
    assigned_buffers: Collection[str] = ()


def trace(
    model: object,
    inputs: Sequence[Any],
    dynamic_shapes: Any = None,
    named: Mapping[str, Any] | None = None,
) -> Trace:
    if isinstance(model, ExportedProgram):
        if dynamic_shapes is not None:
            raise InputError("dynamic_shapes is given, but an ExportedProgram has its own already")
        return Trace(model)
    if not isinstance(model, torch.nn.Module):
        raise InputError(
            f"model is a {type(model).__name__}, but must be an nn.Module, an ExportedProgram, "
            "an ONNX ModelProto or the path of an ONNX file"
        )
    arguments = _separated((tuple(inputs), dict(named or {})), model)
    watcher = _Watcher()
    program, skips_one = _export_for_all_sizes(model, arguments, dynamic_shapes, watcher)
    refuse_python_state(model, arguments, watcher.read & watcher.changed)
    settings = watcher.read - watcher.changed
    return Trace(program, watcher.asks_for_strides, skips_one, settings, watcher.assigned_buffers)


def _export_for_all_sizes(
    model: torch.nn.Module, arguments: Any, dynamic_shapes: Any, watcher: "_Watcher"
) -> tuple[ExportedProgram, bool]:
    """The program, and whether it had to assume that no dynamic size is 0 or 1."""
    if dynamic_shapes is not None:
        # Not every model can be traced for sizes that may be 1.
        with contextlib.suppress(InputError), sizes_may_be_one():
            program = _export(model, arguments, dynamic_shapes, watcher)
            declared = _declared_dimensions(dynamic_shapes, model, arguments)
            # PyTorch lets 0 and 1 through a minimum of 2, though it traces as if they cannot occur.
            starts_at_two = any(getattr(dimension, "min", None) == 2 for dimension in declared)
            return program, starts_at_two or Aliases(program.graph_module).depends_on_strides
    return _export(model, arguments, dynamic_shapes, watcher), dynamic_shapes is not None


def _declared_dimensions(dynamic_shapes: Any, model: torch.nn.Module, arguments: Any) -> list[Any]:
    if isinstance(dynamic_shapes, ShapesCollection):
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, *arguments)  # type: ignore[no-untyped-call]
    return pytree.tree_leaves(dynamic_shapes)


def _export(
    model: torch.nn.Module, arguments: Any, dynamic_shapes: Any, watcher: "_Watcher"
) -> ExportedProgram:
    printed = io.StringIO()
    try:
        with watcher.watching(model), pools_keep_sizes_dynamic(), _output_held(printed):
            program = torch.export.export(model, *arguments, dynamic_shapes=dynamic_shapes)
    except InputError:
        raise
    except Exception as error:
        raise InputError(_refusal(error)) from error
    sys.stderr.write(printed.getvalue())
    return program


@contextlib.contextmanager
def _output_held(printed: io.StringIO) -> Iterator[None]:
    """Before it fails on a value of the data, export prints and logs its whole graph."""
    logger = logging.getLogger("torch.fx.experimental.symbolic_shapes")
    with contextlib.redirect_stderr(printed), mock.patch.object(logger, "disabled", True):
        yield


def _refusal(error: Exception) -> str:
    lines = [line.strip()[:240] for line in str(error).splitlines() if line.strip()]
    cause, route = "\n  ".join(lines[:8]), ""
    if isinstance(error, GuardOnDataDependentSymNode):
        cause = "its Python code depends on a value, or on a size, that only the data decides"
        route = (
            "\nExport it to ONNX with torch.onnx.export(model, inputs, path, dynamo=False), and "
            "compile that file. That exporter keeps the branches that the examples take."
        )
    place = failing_line(error)
    place = place and f"\n  at {place}"
    return f"torch.export cannot trace the model on these inputs: {cause}{place}{route}"


def _separated(arguments: Any, model: torch.nn.Module) -> Any:
    """Export takes examples that share memory for one input, so give each its own."""
    seen = set(map(storage_of, model.buffers()))

    def separate(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.layout is not torch.strided:
            raise InputError(f"an example is a {tensor.layout} tensor, but must be a dense one")
        storage = storage_of(tensor)
        if storage is not None and storage in seen:
            return copy.deepcopy(tensor.detach())
        seen.add(storage)
        return tensor

    return pytree.tree_map_only(torch.Tensor, separate, arguments)


class _Watcher(TorchFunctionMode):
    """Follows a model's `forward` while it is exported."""

    def __init__(self) -> None:
        self.asks_for_strides = False
        # The attributes, by name.
        self.read: set[str] = set()
        self.changed: set[str] = set()
        self.assigned_buffers: set[str] = set()
        self._within_forward = contextlib.ExitStack()
        self._depth = 0

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        self.asks_for_strides |= function in _STRIDE_QUERIES
        if function == _DATA.__set__:
            raise InputError(
                "the model assigns to a tensor's .data, which torch.export would ignore: "
                "write to the tensor with copy_"
            )
        is_blind = getattr(function, "__name__", None) in _BLIND_TO_UNIT_SIZES
        # An inequality may be the bound of an index.
        with strides_make_no_guards(("==", "!=")) if is_blind else contextlib.nullcontext():
            return _TRACEABLE.get(function, function)(*args, **kwargs or {})

    @contextlib.contextmanager
    def watching(self, model: torch.nn.Module) -> Iterator[None]:
        with (
            attributes_kept(model),
            generators_kept(),
            self._within_forward,
            model.register_forward_pre_hook(self._before, prepend=True),
            model.register_forward_hook(self._after, always_call=True),
        ):
            yield

    def _before(self, model: torch.nn.Module, inputs: Any) -> None:
        self._depth += 1
        if self._depth == 1:
            self._buffers, self._snapshot = _buffers_of(model), Snapshot(model)
            self._within_forward.enter_context(recording_reads(model, self.read))
            self._within_forward.enter_context(self)

    def _after(self, model: torch.nn.Module, inputs: Any, outputs: Any) -> Any:
        self._depth -= 1
        if self._depth:
            return outputs
        self._within_forward.close()
        changed = self._snapshot.changed()
        self.changed.update(attribute.name for attribute in changed)
        # A read through the class itself goes unseen.
        self.read.update(a.name for a in changed if a.has_changed_in_class())
        before, after = self._buffers, _buffers_of(model)
        assigned = [name for name in {**before, **after} if before.get(name) is not after.get(name)]
        self.assigned_buffers.update(assigned)
        return _write_assigned_buffers(model, assigned, before, outputs)


def _buffers_of(model: torch.nn.Module) -> dict[str, torch.Tensor]:
    return dict(model.named_buffers(remove_duplicate=False))


def _write_assigned_buffers(
    model: torch.nn.Module,
    assigned: Sequence[str],
    before: Mapping[str, torch.Tensor],
    outputs: Any,
) -> Any:
    """Turn each `self.buffer = value` into a write to that buffer, and return the outputs.

    Export drops such an assignment in a submodule, and gets it wrong in the model itself when the
    buffer's old value is returned or is assigned to another buffer.
    """
    after = _buffers_of(model)
    for name in assigned:
        old, new = before.get(name), after.get(name)
        if old is None or new is None or (old.shape, old.dtype) != (new.shape, new.dtype):
            raise InputError(
                f"the model changes the buffer {name} from {_described(old)} to {_described(new)}, "
                "but a compiled model's buffers keep their shapes and dtypes. If the first call "
                "sets this one up, call the model once before compiling it"
            )
    if not assigned:
        return outputs
    overwritten = {storage_of(before[name]) for name in assigned}

    def preserved(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.clone() if storage_of(tensor) in overwritten else tensor

    outputs = pytree.tree_map_only(torch.Tensor, preserved, outputs)
    for name, value in [(name, preserved(after[name])) for name in assigned]:
        path, _, attribute = name.rpartition(".")
        setattr(model.get_submodule(path), attribute, before[name].copy_(value))
    return outputs


def _described(tensor: torch.Tensor | None) -> str:
    return "None" if tensor is None else f"{list(tensor.shape)} {tensor.dtype}"
