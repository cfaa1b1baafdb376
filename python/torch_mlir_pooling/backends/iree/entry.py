"""Giving a module the entry `main`, which takes only what the model's caller has."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch_mlir import ir
from torch_mlir.dialects import func, ml_program

from ..arrays import entry_function
from .runtime import ENTRY, STATELESS_ENTRY

_VIEWS = ("tensor.cast", "tensor.collapse_shape", "tensor.expand_shape")
_INDIFFERENT = ("flow.dispatch", "tensor.dim")


def prepare_entry(module: ir.Module, state: Sequence[NDArray[Any]]) -> str:
    """Rename the module's function, and return its new name.

    If there is state, a new `main` keeps it in globals, so that IREE's own tools can run the model.
    """
    function = entry_function(module)
    name = STATELESS_ENTRY if state else ENTRY
    with module.context, function.location:
        ir.SymbolTable.set_symbol_name(function, name)
        if state:
            with ir.InsertionPoint(module.body):
                _add_stateful_entry(function, state)
    return name


def unaligned_operands(module: ir.Module) -> list[int]:
    """Those that only our kernels read. Unlike IREE's own code, these assume no alignment."""

    def is_for_kernels(value: ir.Value) -> bool:
        readers = (use.owner.operation for use in value.uses)
        return all(
            is_for_kernels(op.result) if op.name in _VIEWS else op.name in _INDIFFERENT
            for op in readers
        )

    return [n for n, value in enumerate(entry_function(module).arguments) if is_for_kernels(value)]


def _add_stateful_entry(step: func.FuncOp, state: Sequence[NDArray[Any]]) -> None:
    count = len(state)
    inputs, results = list(step.type.inputs), list(step.type.results)
    kinds = inputs[-count:]
    symbols = [_add_global(f"state.{n}", kinds[n], value) for n, value in enumerate(state)]
    main = func.FuncOp(ENTRY, (inputs[:-count], results[:-count]))
    with ir.InsertionPoint(main.add_entry_block()):
        before = list(map(ml_program.global_load, kinds, symbols))
        values = list(func.CallOp(step, [*main.arguments, *before]).results)
        for value, symbol in zip(values[-count:], symbols, strict=True):
            ml_program.global_store(symbol, value)
        func.ReturnOp(values[:-count])


def _add_global(name: str, kind: ir.RankedTensorType, value: NDArray[Any]) -> ir.Attribute:
    first = ir.DenseElementsAttr.get(np.ascontiguousarray(value), type=kind)
    ml_program.GlobalOp(name, kind, is_mutable=True, value=first, sym_visibility="private")
    return ir.FlatSymbolRefAttr.get(name)
