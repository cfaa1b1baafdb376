"""IREE's barriers in MLIR's own dialects, for IR that any backend must be able to read.

Each hangs on a zero that is read from a mutable global, whose value no compiler can assume.
"""

from torch_mlir import ir
from torch_mlir.dialects import arith, ml_program, tensor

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
    kind = source.value.type.element_type
    zero = arith.constant(kind, 0.0 if isinstance(kind, ir.FloatType) else 0)
    inputs, outputs = [Input(source)], [source.blank()]
    (copy,) = generic(inputs, outputs, lambda at: [arith.select(holds, *at.inputs, zero)])
    return copy.value


def spell_portably(module: ir.Module) -> None:
    zeros: dict[ir.Operation, ir.Value] = {}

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
        return [own_copy(Tensor.of(value), truth(equal(symbol(zero), 0)))]

    spell(module)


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
