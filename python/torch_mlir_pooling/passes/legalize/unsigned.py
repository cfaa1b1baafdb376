"""Ops on unsigned integers, as ops on wider signed ones. torch-mlir reads most as signed."""

from torch_mlir import ir
from torch_mlir.dialects import arith, torch

from ...errors import CompilationError
from ..fusion.arguments import stem_of
from ..mlir.diagnostics import refusal_text
from ..mlir.torch_builder import (
    DTYPES,
    FLOATS,
    element_of,
    entries,
    like,
    mapped,
    operand,
    operand_names,
    reinterpreted,
    rewriting,
    scalar_type,
    shape_of,
)
from ..mlir.torch_values import constant

# A uint64 has no wider type, so there it is the same bits that are signed.
_WIDE = {"ui8": "si32", "ui16": "si32", "ui32": "si64", "ui64": "si64"}

# Ops by their names, without the overloads. These only move bits.
_MOVES = {
    *("alias", "broadcast_to", "clone", "contiguous", "detach", "expand", "flatten", "flip"),
    *("permute", "reshape", "select", "size", "slice", "squeeze", "transpose", "unflatten"),
    *("unsqueeze", "view", "collapse", "split_dim", "numel", "dim", "_shape_as_tensor"),
    *("index_select", "gather", "embedding"),
}
_BITCAST = "torch.aten.view.dtype"
_CASTS = {"to", "_to_copy", "convert_element_type"}
_COMPARISONS = {"eq", "ne", "lt", "le", "gt", "ge"}
# These give the same bits for a signed reading, so they serve a uint64.
_SIGNLESS = {"eq", "ne", "add", "sub", "mul", "where", "cat", "bitwise_and", "bitwise_or", *_MOVES}


def _tensors(op: ir.Operation) -> list[ir.Value]:
    return [part for value in (*op.operands, *op.results) for part in entries(value) or [value]]


def _computes_unsigned(op: ir.Operation) -> bool:
    if not op.name.startswith(("torch.aten.", "torch.prims.", "torch.prim.NumToTensor")):
        return False
    elements = set(map(element_of, _tensors(op)))
    # The integers of a quantized type are given their sign by that type.
    is_quantized = any(element.startswith("!torch.q") for element in elements)
    # torch-mlir aborts even on moving the wider types.
    is_right = stem_of(op) in _MOVES and elements & _WIDE.keys() == {"ui8"}
    return not (elements.isdisjoint(_WIDE) or is_quantized or is_right or op.name == _BITCAST)


@rewriting(where=_computes_unsigned)
def widen_unsigned(op: ir.Operation) -> list[ir.Value] | None:
    stem, elements = stem_of(op), set(map(element_of, _tensors(op)))
    if stem == "_assert_tensor_metadata":
        return []
    if stem in _CASTS and not any(element.startswith(("complex", "f8")) for element in elements):
        source, wanted = op.operands[0], element_of(op.result)
        return None if (element_of(source), wanted) == ("ui8", "i1") else [cast(source, wanted)]
    if stem == "cat" and elements <= {"ui8", ""}:
        return None
    if "ui64" in elements and (stem not in _SIGNLESS or not elements <= {"ui64", "si64", "i1", ""}):
        raise CompilationError(refusal_text(op.location, op.name, "it is not lowered for uint64"))
    operands = list(map(_wide, op.operands))
    kinds = [like(r, _WIDE[element_of(r)]) if _is_unsigned(r) else r.type for r in op.results]
    for position, (name, given) in enumerate(zip(operand_names(op), op.operands, strict=True)):
        if name == "dtype" and constant(given) is not None and _is_unsigned(op.results[0]):
            operands[position] = operand(DTYPES[_WIDE[element_of(op.results[0])]])
        elif name == "other" and isinstance(number := constant(given), int) and _wraps_scalar(op):
            operands[position] = operand(number % 256)
        elif name == "other" and _yields_its_type(given, op):
            operands[position] = _wide(cast(given, "ui8"))
    results = ir.Operation.create(op.name, kinds, operands).results
    return [
        cast(new, element_of(old)) if _is_unsigned(old) else new
        for new, old in zip(results, op.results, strict=True)
    ]


def _is_unsigned(value: ir.Value) -> bool:
    return element_of(value) in _WIDE


def _wraps_scalar(op: ir.Operation) -> bool:
    """PyTorch first gives an integer the tensor's type, unless the op computes in floats."""
    is_integral = stem_of(op) in _COMPARISONS or element_of(op.results[0]) == "ui8"
    return element_of(op.operands[0]) == "ui8" and is_integral


def _yields_its_type(value: ir.Value, op: ir.Operation) -> bool:
    """So it does a signed tensor of rank 0, beside one of a higher rank."""
    is_scalar = element_of(value).startswith("si") and not shape_of(value)
    stays = bool(shape_of(op.operands[0])) or element_of(op.results[0]) == "ui8"
    return is_scalar and stays and _wraps_scalar(op)


def _wide(value: ir.Value) -> ir.Value:
    if (parts := entries(value)) and any(map(_is_unsigned, parts)):
        kind = (
            value.type if "optional" in str(value.type) else ir.Type.parse("!torch.list<vtensor>")
        )
        return torch.PrimListConstructOp(kind, list(map(_wide, parts))).result
    return cast(value, _WIDE[element_of(value)]) if _is_unsigned(value) else value


def cast(value: ir.Value, element: str) -> ir.Value:
    """Convert as C does, to or from an unsigned type."""
    source, kind = element_of(value), scalar_type(element)
    if source == element:
        return value
    if scalar_type(source) == kind:
        return reinterpreted(value, element)

    def convert(scalar: ir.Value) -> ir.Value:
        if element in FLOATS:
            return arith.uitofp(kind, scalar)
        if element == "i1":
            return arith.cmpi(arith.CmpIPredicate.ne, scalar, arith.constant(scalar.type, 0))
        if source in FLOATS:
            if element == "ui64":
                return arith.fptoui(kind, scalar)
            # A negative number wraps round, as it does in PyTorch.
            scalar = arith.fptosi(scalar_type("si64"), scalar)
        if scalar.type.width > kind.width:
            return arith.trunci(kind, scalar)
        return (arith.extsi if source.startswith("si") else arith.extui)(kind, scalar)

    return mapped(convert, element, value)
