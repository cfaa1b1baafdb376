"""Keeping the memory of a large model's intermediate tensors from call to call.

IREE's pool serves up to 64 MiB. Beyond that each call maps fresh pages, which can take as long as
its arithmetic. So such a module allocates one buffer when it is loaded, and has IREE work in that.
"""

import contextlib
import math
from collections.abc import Iterator

import iree.runtime as vm
from torch_mlir import ir
from torch_mlir.dialects import func

from ...emitters.arithmetic import constant
from ...emitters.indexing import index
from ...ops.elements import Element
from ..arrays import entry_function, storage_dtype
from .session import WORKING_BYTES
from .transfers import ON_DEVICE

_POOLED_BYTES = 64 << 20
# Only IREE's compiler knows how much is needed, and pages that are never touched cost nothing.
_TENSORS_AT_ONCE, _MOST_GUESSED_BYTES = 8, 1 << 30
_GLOBAL, _BUFFER = "working_memory", "!hal.buffer"


def guessed_bytes(module: ir.Module) -> int:
    """Likely enough, or 0 if the model is small, has dynamic sizes or branches."""
    function, largest = entry_function(module), 0
    if len(function.body.blocks) > 1:
        return 0
    for op in function.entry_block:
        name = op.operation.name
        kinds = op.results.types if name != "arith.constant" else ()
        for kind in (kind for kind in kinds if isinstance(kind, ir.RankedTensorType)):
            if not kind.has_static_shape or name.startswith(("scf.", "func.")):
                return 0
            if not (name.endswith(("_shape", ".empty")) or str(kind.element_type) == "index"):
                width = storage_dtype(kind.element_type).itemsize
                largest = max(largest, math.prod(kind.shape) * width)
    guess = min(int(_TENSORS_AT_ONCE * largest), _MOST_GUESSED_BYTES)
    return guess if guess > _POOLED_BYTES else 0


def needed_bytes(path: str) -> int | None:
    """What a module that was compiled `with_room` needs, or None if the compiler cannot tell."""
    module = vm.VmModule.mmap(vm.VmInstance(), path)
    functions = map(module.lookup_function, module.function_names)
    needs = [int(f.reflection[WORKING_BYTES]) for f in functions if WORKING_BYTES in f.reflection]
    return max(needs, default=None)


@contextlib.contextmanager
def with_room(module: ir.Module, size: int) -> Iterator[None]:
    """Within this, the module's entry works in a buffer of `size` bytes, unless that is 0."""
    if not size:
        yield
        return
    function = entry_function(module)
    end: func.ReturnOp = function.entry_block.operations[-1]
    results = list(end.operands)
    with module.context, ir.Location.unknown():
        symbol = {"global": ir.FlatSymbolRefAttr.get(_GLOBAL)}
        with ir.InsertionPoint(module.body):
            added = [_declare(), _allocate(symbol, size)]
        with ir.InsertionPoint.at_block_begin(function.entry_block):
            added.append(load := _op("util.global.load", _BUFFER, **symbol))
        with ir.InsertionPoint(end):
            for position, value in enumerate(results):
                if isinstance(value.type, ir.RankedTensorType):
                    added.append(_op("hal.tensor.transients", str(value.type), value, load.result))
                    end.operands[position] = added[-1].result
    try:
        yield
    finally:
        for position, value in enumerate(results):
            end.operands[position] = value
        for op in reversed(added):
            op.erase()


def _op(name: str, kind: str, *operands: ir.Value, **attributes: ir.Attribute) -> ir.Operation:
    """One of IREE's, which has no result if `kind` is empty."""
    return ir.Operation.create(name, [ir.Type.parse(kind)] if kind else [], operands, attributes)


def _declare() -> ir.Operation:
    name, private = ir.StringAttr.get(_GLOBAL), ir.StringAttr.get("private")
    kind = ir.TypeAttr.get(ir.Type.parse(_BUFFER))
    return _op("util.global", "", sym_name=name, sym_visibility=private, type=kind)


def _allocate(symbol: dict[str, ir.Attribute], size: int) -> ir.Operation:
    attributes = {"function_type": ir.TypeAttr.get(ir.FunctionType.get([], []))}
    initializer = ir.Operation.create("util.initializer", attributes=attributes, regions=1)
    with ir.InsertionPoint(initializer.regions[0].blocks.append()):
        device = _op("hal.devices.get", "!hal.device", index(0)).result
        allocator = _op("hal.device.allocator", "!hal.allocator", device).result
        kind = [constant(int(n), Element.I32) for n in ON_DEVICE]
        any_queue = constant(-1, Element.I64)
        memory = _op("hal.allocator.allocate", _BUFFER, allocator, any_queue, *kind, index(size))
        _op("util.global.store", "", memory.result, **symbol)
        _op("util.return", "")
    return initializer
