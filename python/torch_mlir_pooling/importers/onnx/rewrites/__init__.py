"""Rewriting the nodes that torch-mlir lacks or gets wrong into ones that it has right."""

from ..expansion import Expansion, Rule, Tensor, by_name, expand
from ..folding import settle
from ..graphs import MICROSOFT, full_name, opset_of
from ..light_model import LightModel
from ..spellings import LOWEST_OPSET
from . import (
    borders,
    contributed_ops,
    disguised_pools,
    extreme_values,
    interpolation,
    norms,
    qoperators,
    quantizers,
    rearrangements,
    refused_nodes,
    sums,
)
from .function_bodies import function_body

# A rule here must not take what it writes. An op with none is offered to `function_body`.
_RULES: dict[str, Rule] = {
    **extreme_values.RULES,
    **borders.RULES,
    **refused_nodes.RULES,
    **interpolation.RULES,
    **norms.RULES,
    **quantizers.RULES,
    **rearrangements.RULES,
    **sums.RULES,
    f"{MICROSOFT}.FusedMatMul": contributed_ops.fused_matrix_product,
}
# These are applied once.
_LAST_RULES: dict[str, Rule] = {
    "BitShift": extreme_values.bit_shift,
    "QuantizeLinear": disguised_pools.quantize_before_flattening,
}


def rewrite(model: LightModel) -> None:
    """Also folds the constants and states the types."""
    # No type is known past one of these.
    expand(model, by_name(qoperators.RULES | contributed_ops.RULES))
    settle(model)
    # Only once, since a mean that a rule writes is none of the user's pools.
    is_old = opset_of(model.proto) < LOWEST_OPSET
    if not is_old and expand(model, _once_typed(by_name(disguised_pools.RULES))):
        settle(model)
    while expand(model, _once_typed(_refuse_old if is_old else _mend)):
        settle(model)
    if not is_old and expand(model, _once_typed(by_name(_LAST_RULES))):
        settle(model)


def _once_typed(rule: Rule) -> Rule:
    def apply(new: Expansion) -> Tensor | None:
        is_typed = all(Tensor(new, name).is_ranked for name in new.node.input if name)
        return rule(new) if is_typed else None

    return apply


def _mend(new: Expansion) -> Tensor | None:
    return sums.in_single_precision(new) or _RULES.get(full_name(new.node), function_body)(new)


def _refuse_old(new: Expansion) -> None:
    """The rules write today's ops, so none can mend a node of an old model."""
    if full_name(new.node) in ("Hardmax", "Upsample") or _mend(new):
        new.refuse(f"ONNX's converter cannot bring the model up from opset {new.scope.opset}")
