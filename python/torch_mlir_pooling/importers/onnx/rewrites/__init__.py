"""Rewriting the nodes that torch-mlir lacks or gets wrong into ones that it has right."""

from ..expansion import Expansion, Rule, Tensor, by_name, expand
from ..folding import settle
from ..graphs import MICROSOFT, full_name
from ..light_model import LightModel
from ..spellings import LOWEST_OPSET
from . import (
    borders,
    contributed_ops,
    global_reductions,
    interpolation,
    norms,
    qoperators,
    quantizers,
    small_mends,
)
from .function_bodies import function_body

# A rule here is applied once its operands' ranks are known, and must not apply to what it writes.
_RULES: dict[str, Rule] = {
    "ConvInteger": quantizers.integer_convolution,
    "DequantizeLinear": quantizers.normalize_quantizer,
    "Gemm": small_mends.gemm,
    "GridSample": interpolation.grid_sample,
    "GroupNormalization": norms.group_normalization,
    "InstanceNormalization": norms.instance_normalization,
    "MatMulInteger": quantizers.integer_matrix_product,
    "Pad": borders.pad,
    "QuantizeLinear": quantizers.normalize_quantizer,
    "Resize": interpolation.resize,
    f"{MICROSOFT}.FusedMatMul": contributed_ops.fused_matrix_product,
}


def rewrite(model: LightModel) -> None:
    """Also folds the constants and states the types."""
    expand(model, by_name(qoperators.RULES | contributed_ops.RULES))
    settle(model)
    # Only once, since a mean that a rule writes is none of the user's pools.
    has_changed = expand(model, by_name(global_reductions.POOLS))
    while expand(model, _typed_rule) or has_changed:
        settle(model)
        has_changed = False
    if expand(model, by_name(global_reductions.QUANTIZED_POOLS)):
        settle(model)


def _typed_rule(new: Expansion) -> Tensor | None:
    if not all(Tensor(new, name).is_ranked for name in new.node.input if name):
        return None
    if new.scope.opset < LOWEST_OPSET:
        if full_name(new.node) in (*_RULES, "Upsample"):
            new.refuse(f"ONNX's converter cannot bring the model up from opset {new.scope.opset}")
        return None
    return _RULES.get(full_name(new.node), function_body)(new)
