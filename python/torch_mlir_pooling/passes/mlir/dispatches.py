"""Keeping IREE's dispatches out of the way of torch-mlir's pipelines, which refuse them.

torch-mlir's contract admits neither an unknown op nor a call on tensors, but it admits globals. So
a dispatch is disguised as a store of each operand to a global, and a load of each result from one.
"""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

from torch_mlir import ir
from torch_mlir.dialects import ml_program

from .traversal import find_ops

_STORE, _LOAD = "ml_program.global_store", "ml_program.global_load"


@dataclass
class _Dispatch:
    attributes: dict[str, ir.Attribute]
    operand_count: int
    result_types: list[ir.Type]
    # While it is put back: the operands found so far, and the results of its latest copy.
    operands: list[ir.Value] = field(default_factory=list)
    results: list[ir.Value] = field(default_factory=list)


# By the name of a global: its dispatch, and the position of its operand or result.
_Places = dict[str, tuple[_Dispatch, int]]


@contextlib.contextmanager
def dispatches_set_aside(module: ir.Module) -> Iterator[None]:
    """Within this, the module holds no op of IREE's that the pass emitted."""
    executables = [op for op in module.body.operations if op.operation.name == "stream.executable"]
    if not executables:
        yield
        return
    places: _Places = {}
    with module.context, ir.Location.unknown():
        store = ir.Module.create()
        for executable in executables:
            store.body.append(executable)
        for dispatch in find_ops(module.operation, lambda op: op.name == "flow.dispatch"):
            _disguise(dispatch, module, places)
    try:
        yield
    finally:
        with module.context:
            _put_back(module, places)
            for executable in reversed(list(store.body.operations)):
                executable.move_before(module.body.operations[0])


def _disguise(op: ir.Operation, module: ir.Module, places: _Places) -> None:
    attributes = {key: op.attributes[key] for key in op.attributes}
    dispatch = _Dispatch(attributes, len(op.operands), list(op.results.types))

    def new_global(kind: ir.Type, position: int) -> ir.Attribute:
        name = f"pooling.set_aside.{len(places)}"
        places[name] = dispatch, position
        with ir.InsertionPoint(module.body):
            ml_program.GlobalOp(name, kind, is_mutable=True, sym_visibility="private")
        return ir.FlatSymbolRefAttr.get(name)

    with ir.InsertionPoint(op), op.location:
        for position, operand in enumerate(op.operands):
            ml_program.global_store(new_global(operand.type, position), operand)
        for position, result in enumerate(op.results):
            loaded = ml_program.global_load(result.type, new_global(result.type, position))
            result.replace_all_uses_with(loaded)
    op.erase()


def _put_back(module: ir.Module, places: _Places) -> None:
    """Inlining may have copied a dispatch's stores and loads, but they keep their order."""
    for op in find_ops(module.operation, lambda op: op.name in (_STORE, _LOAD)):
        name = op.attributes["global"].value
        if name not in places:
            continue
        dispatch, position = places[name]
        if op.name == _LOAD:
            op.result.replace_all_uses_with(dispatch.results[position])
        else:
            dispatch.operands[position:] = [op.operands[0]]
        if op.name == _STORE and position == dispatch.operand_count - 1:
            parts = dispatch.result_types, dispatch.operands, dispatch.attributes
            with ir.InsertionPoint(op), op.location:
                dispatch.results = list(ir.Operation.create("flow.dispatch", *parts).results)
        op.erase()
    for op in list(module.body.operations):
        if op.operation.name == "ml_program.global" and op.sym_name.value in places:
            op.erase()
