"""Ops that torch-mlir gets wrong in a narrow type, in a wider one."""

from torch_mlir import ir

from ..fusion.arguments import stem_of
from ..mlir.torch_builder import (
    converted,
    element_of,
    like,
    operand,
    operand_names,
    rewriting,
)

_HALVES = ("f16", "bf16")
_SCALING = ("mul.", "div.", "floor_divide", "remainder.")
_ACCUMULATING = frozenset(
    """sum nansum mean prod cumsum cumprod logsumexp logcumsumexp norm linalg_vector_norm
    frobenius_norm renorm var std var_mean softmax _softmax log_softmax _log_softmax trace dot mv
    layer_norm native_layer_norm rms_norm cosine_similarity mse_loss l1_loss nll_loss_forward
    CumSum LayerNormalization LogSoftmax ReduceMean ReduceProd ReduceSum Softmax
    """.split()  # noqa: SIM905
)


def _scales_bytes(op: ir.Operation) -> bool:
    is_listed = op.name.startswith(tuple(f"torch.aten.{name}" for name in _SCALING))
    return is_listed and element_of(op.result) == "si8" and element_of(op.operands[1]) != "si8"


def _accumulates_halves(op: ir.Operation) -> bool:
    return stem_of(op) in _ACCUMULATING and element_of(op.results[0]) in _HALVES


@rewriting(where=_accumulates_halves)
def accumulate_in_single_precision(op: ir.Operation) -> list[ir.Value]:
    """torch-mlir accumulates in the result's own type, where float16 stops counting at 2,048."""
    return _widened("f32", op)


@rewriting(where=_scales_bytes)
def widen_scaled_bytes(op: ir.Operation) -> list[ir.Value]:
    """torch-mlir crashes on an int8 tensor that is multiplied or divided by a wider number."""
    return _widened("si32", op)


def _widened(wide: str, op: ir.Operation) -> list[ir.Value]:
    narrow, operands = element_of(op.results[0]), list(op.operands)
    # An op with a `dtype` rounds its operand to that first.
    operands[0] = converted(operands[0], narrow) if element_of(operands[0]) else operands[0]
    operands = [converted(v, wide) if element_of(v) == narrow else v for v in operands]
    if "dtype" in (names := operand_names(op)):
        operands[names.index("dtype")] = operand(None)
    kinds = [like(r, wide) if element_of(r) else r.type for r in op.results]
    results = ir.Operation.create(op.name, kinds, operands, dict(op.attributes)).results
    return [converted(new, element_of(old)) for new, old in zip(results, op.results, strict=True)]
