"""A mean or a maximum over exactly the spatial axes, as the global pool that it is."""

from torch_mlir import ir
from torch_mlir.dialects import torch

from ..fusion.norm_patterns import find_norms, reduced_axes
from ..fusion.quantization import per_tensor
from ..mlir.diagnostics import op_name_in
from ..mlir.torch_builder import (
    FLOATS,
    aten,
    element_of,
    operand,
    rewriting,
    shape_of,
)
from ..mlir.torch_dialect import value_tensor_type
from ..mlir.torch_values import is_read, name_of, only_user

# By reduction, whether it is a mean.
_REDUCTIONS = {
    **dict.fromkeys(("torch.aten.mean.dim", "onnx.ReduceMean"), True),
    **dict.fromkeys(("torch.aten.amax", "torch.aten.max.dim", "onnx.ReduceMax"), False),
}


def recognize_global_pools(module: ir.Module) -> None:
    """A norm's mean is no pool."""
    of_norms = {op for norm in find_norms(module.operation) for op in norm.mean.ops}
    rewriting(where=lambda op: _is_global(op) and op not in of_norms)(_as_pool)(module)


def _is_global(op: ir.Operation) -> bool:
    # A reduction inside a softmax or a normalization is better fused with the rest of it.
    if (
        name_of(op) not in _REDUCTIONS
        or (op_name_in(op.location) or name_of(op)) not in _REDUCTIONS
    ):
        return False
    shape, element = shape_of(op.operands[0]), element_of(op.operands[0])
    return (
        len(shape) in (3, 4, 5)
        and 0 not in shape
        and reduced_axes(op) == frozenset(range(2, len(shape)))
        and element in FLOATS
        and element == element_of(op.results[0])
        and not any(map(is_read, op.results[1:]))
    )


def _as_pool(op: ir.Operation) -> list[ir.Value]:
    source, result, is_mean = op.operands[0], op.results[0], _REDUCTIONS[name_of(op)]
    ones = [1] * len(shape_of(source)[2:])
    kept = [*shape_of(result)[:2], *ones]
    kinds = [value_tensor_type(kept, element_of(source)), value_tensor_type(kept, "si64")]
    if name_of(op).startswith("onnx."):
        name = f"onnx.Global{'Average' if is_mean else 'Max'}Pool"
        value = torch.OperatorOp(kinds[:1], name, [source], 0).result
    else:
        name = f"torch.aten.adaptive_{'avg' if is_mean else 'max'}_pool{len(ones)}d"
        value = ir.Operation.create(name, kinds[: 2 - is_mean], [source, operand(ones)]).results[0]
    if len(shape_of(result)) == len(kept):
        return [value] * len(op.results)
    # A pool is fused only with a quantization that reads it directly.
    reader = only_user(result)
    if reader and name_of(reader) == "onnx.QuantizeLinear" and per_tensor(reader):
        with ir.InsertionPoint(reader):
            stored = reader.clone()
            stored.operands[0] = value
            stored.result.set_type(value_tensor_type(kept, element_of(reader.result)))
            reader.result.replace_all_uses_with(_squeezed(stored.result))
        reader.erase()
        return [value]
    return [_squeezed(value)] * len(op.results)


def _squeezed(value: ir.Value) -> ir.Value:
    while len(shape := shape_of(value)) > 2:
        value = aten("squeeze.dim", value_tensor_type(shape[:-1], element_of(value)), value, -1)
    return value
