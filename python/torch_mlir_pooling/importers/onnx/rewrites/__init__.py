"""Rewriting the nodes that torch-mlir lacks or gets wrong into ones that it has right."""

from collections.abc import Sequence

from ..expansion import Expansion, Rule, Tensor, by_name
from ..folding import fold_constants, fold_sizes
from ..graphs import full_name
from ..narrow_types import kept_in_range
from ..shapes import infer_types
from ..spellings import LOWEST_OPSET
from . import (
    attention,
    broadcasts,
    contributed_ops,
    control_flow,
    disguised_pools,
    extreme_values,
    indexing,
    interpolation,
    norms,
    qoperators,
    quantizers,
    rearrangements,
    recurrences,
    refused_nodes,
    sequences,
    simplifications,
    sums,
)
from .function_bodies import function_body, in_single_precision


def rules_for(opset: int) -> list[Rule]:
    """In the order in which a node is offered to them."""
    return [
        by_name(control_flow.RULES),
        infer_types,
        by_name(sequences.RULES),
        *map(_once_typed, _ANY_OPSET),
        *map(_once_typed, _MENDS if opset >= LOWEST_OPSET else [_refuse_old]),
    ]


def _once_typed(rule: Rule) -> Rule:
    def apply(new: Expansion) -> Tensor | Sequence[Tensor] | None:
        is_typed = all(x.is_ranked for x in new.inputs if x) and new.results
        return rule(new) if is_typed else None

    return apply


def _disguised_pool(new: Expansion) -> Tensor | Sequence[Tensor] | None:
    """A scatter that a rule writes is none of the user's pools."""
    return by_name(disguised_pools.RULES)(new) if new.origin is new.node else None


def _refuse_old(new: Expansion) -> None:
    """The rules write today's ops, so none can mend a node of an old model."""
    if full_name(new.node) in ("Hardmax", "Upsample") or any(rule(new) for rule in _MENDS[1:]):
        new.refuse(f"ONNX's converter cannot bring the model up from opset {new.scope.opset}")


_ANY_OPSET: list[Rule] = [
    by_name(simplifications.RULES),
    fold_constants,
    fold_sizes,
    by_name(qoperators.RULES | contributed_ops.RULES),
    by_name(broadcasts.RULES),
    kept_in_range,
]
_TABLES = (
    attention,
    extreme_values,
    indexing,
    interpolation,
    norms,
    quantizers,
    rearrangements,
    recurrences,
    refused_nodes,
    sums,
)
_MENDS: list[Rule] = [
    _disguised_pool,
    in_single_precision,
    *(by_name(table.RULES) for table in _TABLES),
    function_body,
]
