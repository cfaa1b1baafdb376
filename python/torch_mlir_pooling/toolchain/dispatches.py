"""Keeping IREE's dispatches out of the way of torch-mlir's pipelines, which refuse them."""

import contextlib
from collections.abc import Iterator

from torch_mlir import ir
from torch_mlir.dialects import func

from .traversal import find_ops

_STAND_IN = "pooling.dispatch_stand_in"


@contextlib.contextmanager
def dispatches_set_aside(module: ir.Module) -> Iterator[None]:
    """Within this, each dispatch is a call to a declared function, and its code is not there."""
    executables = [op for op in module.body.operations if op.operation.name == "stream.executable"]
    if not executables:
        yield
        return
    with module.context, ir.Location.unknown():
        store = ir.Module.create()
        dispatches = find_ops(module.operation, lambda op: op.name == "flow.dispatch")
        saved = {
            f"{_STAND_IN}.{number}": _to_call(dispatch, f"{_STAND_IN}.{number}", module)
            for number, dispatch in enumerate(dispatches)
        }
        for executable in executables:
            store.body.append(executable)
    try:
        yield
    finally:
        with module.context:
            _put_back(module, saved)
            for executable in reversed(list(store.body.operations)):
                executable.move_before(module.body.operations[0])


def _to_call(dispatch: ir.Operation, name: str, module: ir.Module) -> dict[str, ir.Attribute]:
    """Replace a dispatch with a call, and return its attributes."""
    attributes = {key: dispatch.attributes[key] for key in dispatch.attributes}
    signature = ([operand.type for operand in dispatch.operands], list(dispatch.results.types))
    with ir.InsertionPoint(module.body):
        declaration = func.FuncOp(name, signature, visibility="private")
    with ir.InsertionPoint(dispatch), dispatch.location:
        _replace(dispatch, func.CallOp(declaration, list(dispatch.operands)).operation)
    return attributes


def _put_back(module: ir.Module, saved: dict[str, dict[str, ir.Attribute]]) -> None:
    for call in find_ops(module.operation, lambda op: op.name == "func.call"):
        if (attributes := saved.get(call.attributes["callee"].value)) is not None:
            with ir.InsertionPoint(call), call.location:
                types, operands = list(call.results.types), list(call.operands)
                _replace(call, ir.Operation.create("flow.dispatch", types, operands, attributes))
    for op in list(module.body.operations):
        if op.operation.name == "func.func" and op.name.value in saved:
            op.erase()


def _replace(old: ir.Operation, new: ir.Operation) -> None:
    for before, after in zip(old.results, new.results, strict=True):
        before.replace_all_uses_with(after)
    old.erase()
