"""A kernel as a `stream.executable`, whose workgroups each do one share of the work.

torch-mlir's build of MLIR does not know IREE's dialects, so their ops are built by name.
"""

import hashlib
import itertools
from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, func, memref

from ...ops.elements import Element
from ...ops.sizes import substitute, symbol
from ...planner.dispatch import DispatchPlan, GridKernel
from ..arithmetic import type_of
from ..gpu.generator import generate_grid
from ..gpu.threads import sides_of
from ..indexing import as_element, as_size, index, indices
from ..kernels import convention
from ..kernels.generator import generate
from ..kernels.memory import Buffer
from .workgroups import workgroup

_EXECUTABLE = "stream.executable"


def executable_for(plan: DispatchPlan, module: ir.Operation) -> ir.Attribute:
    """The entry point that runs the plan's kernel. Equal kernels share one executable."""
    kernel = plan.kernel
    with ir.Location.unknown():
        code = generate_grid(kernel) if isinstance(kernel, GridKernel) else generate(kernel)
    digest = hashlib.sha256(code.operation.get_asm(binary=True)).hexdigest()[:8]
    name = f"mlir_pooling_{kernel.name.replace('-', '_')}_{digest}"
    body = module.regions[0].blocks[0]
    # The executables come first, so the search for an equal one need not look past them.
    existing = itertools.takewhile(lambda op: op.operation.name == _EXECUTABLE, body.operations)
    if not any(op.attributes["sym_name"].value == name for op in existing):
        if isinstance(kernel, GridKernel):
            ir.SymbolTable.set_symbol_name(code.body.operations[0], name)
        else:
            with ir.InsertionPoint(code.body):
                _entry(name, plan)
        with ir.InsertionPoint.at_block_begin(body):
            executable = _symbol(_EXECUTABLE, name, "private")
        with ir.InsertionPoint(executable.regions[0].blocks.append()):
            _export(name, plan)
            code.operation.clone()
            ir.Operation.create(f"{_EXECUTABLE}.end")
    return ir.SymbolRefAttr.get([name, name])


def _symbol(kind: str, name: str, visibility: str, **attributes: ir.Attribute) -> ir.Operation:
    attributes["sym_name"] = ir.StringAttr.get(name)
    attributes["sym_visibility"] = ir.StringAttr.get(visibility)
    return ir.Operation.create(kind, attributes=attributes, regions=1)


def _export(name: str, plan: DispatchPlan) -> None:
    """The dispatch's one workload value is the planned number of workgroups."""
    function = ir.FlatSymbolRefAttr.get(name)
    export = _symbol(f"{_EXECUTABLE}.export", name, "public", function_ref=function)
    block = export.regions[0].blocks.append(ir.IndexType.get())
    with ir.InsertionPoint(block):
        workgroups = symbol(block.arguments[0])
        if plan.per_worker is not None:
            workgroups = symbol(arith.minui(index(workgroups), _useful_workgroups(plan.per_worker)))
        sides = sides_of(workgroups) if isinstance(plan.kernel, GridKernel) else (workgroups, 1)
        ir.Operation.create("stream.return", operands=indices([*sides, 1]))


def _useful_workgroups(per_worker: int) -> ir.Value:
    """How many keep the device's workers busy. A lone worker has nobody to share with."""
    device = ir.Operation.create("hal.devices.get", [ir.Type.parse("!hal.device")], [index(0)])
    query = {
        "category": ir.StringAttr.get("hal.dispatch"),
        "key": ir.StringAttr.get("concurrency"),
        "default_value": ir.IntegerAttr.get(type_of(Element.I32), 1),
    }
    types = [ir.IntegerType.get_signless(1), type_of(Element.I32)]
    answer = ir.Operation.create("hal.device.query", types, [device.result], query).results[1]
    workers = arith.index_castui(ir.IndexType.get(), answer)
    is_alone = arith.cmpi(arith.CmpIPredicate.ule, workers, index(1))
    return arith.select(is_alone, index(1), arith.muli(workers, index(per_worker)))


def _entry(name: str, plan: DispatchPlan) -> None:
    """It takes the sizes and the operands, then the results, as `dispatch.py` passes them."""
    kernel, buffers = plan.kernel, convention.buffer_count(plan.kernel)
    bindings = buffers + plan.binds_scratch + kernel.can_fail
    inputs = [type_of(Element.I64)] * len(plan.sizes)
    inputs += [ir.Type.parse("!stream.binding")] * bindings
    entry = func.FuncOp(name, (inputs, []))
    with ir.InsertionPoint(entry.add_entry_block()):
        sizes: Sequence[ir.Value] = list(entry.arguments)[: len(plan.sizes)]
        memory = [_bytes_of(binding) for binding in list(entry.arguments)[len(sizes) :]]
        share, shares = workgroup("id"), workgroup("count")
        scratch_bytes = substitute(kernel.scratch_bytes, dict(enumerate(map(as_size, sizes))))
        if plan.binds_scratch:
            scratch = memory[buffers] + share * scratch_bytes
        else:
            scratch = Buffer.on_stack(scratch_bytes, Element.I8)
        pointers = [buffer.pointer for buffer in memory[:buffers]]
        numbers = (as_element(number, Element.I64) for number in (share, shares))
        status = convention.call(convention.Arguments(sizes, pointers, scratch.pointer, *numbers))
        if kernel.can_fail:
            (Buffer(memory[-1].pointer, Element.I32) + share).store(status)
        func.ReturnOp([])


def _bytes_of(binding: ir.Value) -> Buffer:
    """The start of a binding. IREE may pack it into a larger buffer, at an offset."""
    layout = ir.StridedLayoutAttr.get(ir.ShapedType.get_dynamic_stride_or_offset(), [1])
    kind = ir.MemRefType.get([1], type_of(Element.I8), layout)
    view = ir.Operation.create("stream.binding.subspan", [kind], [binding, index(0)]).result
    base, offset, *_ = memref.ExtractStridedMetadataOp(view).results
    address = arith.addi(memref.extract_aligned_pointer_as_index(base), offset)
    return Buffer.at_address(as_element(symbol(address), Element.I64), Element.I8)
