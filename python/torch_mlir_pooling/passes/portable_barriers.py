"""IREE's barriers in MLIR's own dialects, for IR that any backend must be able to read.

Each hangs on a zero that is read from a mutable global, whose value no compiler can assume. A
tensor's is a call of a function that copies it. Were the copy inline, IREE would put several in one
buffer, and free that with the first of them.
"""

import itertools

from torch_mlir import ir
from torch_mlir.dialects import arith, func, ml_program, tensor

from ..emitters.arithmetic import type_of
from ..emitters.indexing import as_size, index, truth
from ..emitters.linalg.generic import Input, generic
from ..emitters.linalg.tensors import Tensor, tensor_type
from ..ops.elements import Element
from ..ops.sizes import equal, symbol
from .mlir.torch_builder import rewriting

BARRIER, TIE = "util.optimization_barrier", "flow.tensor.tie_shape"
_GLOBAL = "pooling.zero"


def own_copy(source: Tensor, holds: ir.Value) -> ir.Value:
    """A copy that hangs on a hidden truth is neither dropped nor shared."""

    def unless_told(x: ir.Value) -> list[ir.Value]:
        # A choice between equal constants would be folded, so the other value always differs.
        is_real = isinstance(x.type, ir.FloatType)
        other = arith.negf(x) if is_real else arith.xori(x, arith.constant(x.type, -1))
        return [arith.select(holds, x, other)]

    return generic([Input(source)], [source.blank()], lambda at: unless_told(*at.inputs))[0].value


def can_call_from(op: ir.Operation) -> bool:
    """IREE loses a call's dynamic sizes in an `scf.for`. A model's loops are `scf.while`."""
    return op.name != "scf.for" and (op.parent is None or can_call_from(op.parent))


def spell_portably(module: ir.Module) -> None:
    zeros: dict[ir.Operation, ir.Value] = {}
    copiers: dict[ir.Type, func.FuncOp] = {}
    bounds = itertools.count(1)

    @rewriting(BARRIER, TIE)
    def spell(op: ir.Operation) -> list[ir.Value]:
        function, (value, *sizes) = op, op.operands
        while function.name != "func.func":
            function = function.parent
        if function not in zeros:
            zeros[function] = _hidden_zero(function, is_first=not zeros)
        zero = zeros[function]
        if op.name == TIE:
            whole, given = Tensor.of(value), map(symbol, sizes)
            shape = tuple(size if isinstance(size, int) else next(given) for size in whole.shape)
            return [whole.sliced((0,) * len(shape), shape).value]
        if not isinstance(value.type, ir.RankedTensorType):
            zero = zero if value.type == zero.type else arith.index_cast(value.type, zero)
            return [arith.addi(value, zero)]
        if isinstance(value.type.element_type, ir.ComplexType):
            return [value]
        # A function for each call would outrun IREE's solver. A shared one must always get the
        # same kind of memory, so it gets a copy, under a condition that no other copy has.
        if value.type not in copiers:
            with ir.InsertionPoint(function):
                copiers[value.type] = _copier(value.type, f"pooling.copy{len(copiers)}")
        copy = own_copy(Tensor.of(value), truth(symbol(zero) < next(bounds)))
        return [func.CallOp(copiers[value.type], [copy, zero]).result]

    spell(module)


def _copier(kind: ir.Type, name: str) -> func.FuncOp:
    """IREE neither frees what goes through a call, nor knows where its result lies."""
    copier = func.FuncOp(name, ([kind, ir.IndexType.get()], [kind]), visibility="private")
    copier.attributes["noinline"] = ir.UnitAttr.get()
    with ir.InsertionPoint(copier.add_entry_block()):
        value, zero = copier.arguments
        func.ReturnOp([own_copy(Tensor.of(value), truth(equal(symbol(zero), 0)))])
    return copier


def _hidden_zero(function: ir.Operation, is_first: bool) -> ir.Value:
    kind, name = tensor_type([], type_of(Element.I64)), ir.FlatSymbolRefAttr.get(_GLOBAL)
    if is_first:
        with ir.InsertionPoint(function):
            first = ir.DenseElementsAttr.get_splat(kind, ir.IntegerAttr.get(kind.element_type, 0))
            ml_program.GlobalOp(
                _GLOBAL, kind, is_mutable=True, value=first, sym_visibility="private"
            )
    with ir.InsertionPoint.at_block_begin(function.regions[0].blocks[0]):
        zero = tensor.extract(ml_program.global_load(kind, name), [])
        # A global that nothing changes would be folded.
        ml_program.global_store(name, tensor.from_elements(kind, [arith.muli(zero, zero)]))
        return index(as_size(zero))
