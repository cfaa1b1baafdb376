"""The casts to and from integers that torch-mlir's conversion has no number for."""

from torch_mlir import ir

from ...mlir.torch_dialect import from_builtin_tensor, to_builtin_tensor
from .onnx_builder import before, element_of, integer, operators, replace, shape_of, torch_op

# Loading leaves no other op on a uint16 or uint32 than a cast between these.
_SAME_BITS = {frozenset({f"ui{bits}", f"si{bits}"}): bits for bits in (16, 32)}
_TORCH_INT16 = 2


def lower_integer_casts(module: ir.Module) -> None:
    for op in operators(module, "Cast"):
        source, result = op.operands[0], op.result
        with before(op):
            if bits := _SAME_BITS.get(frozenset(map(element_of, (source, result)))):
                dynamic = ir.ShapedType.get_dynamic_size()
                shape = [dynamic if size is None else size for size in shape_of(source)]
                kind = ir.RankedTensorType.get(shape, ir.IntegerType.get_signless(bits))
                replace(op, from_builtin_tensor(to_builtin_tensor(source, kind), result.type))
            elif element_of(result) == "si16":
                dtype = integer(_TORCH_INT16)
                replace(op, torch_op("prims.convert_element_type", result.type, source, dtype))
