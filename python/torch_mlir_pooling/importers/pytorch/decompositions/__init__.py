"""Our own decompositions, for ops that torch-mlir or PyTorch's table gets wrong or cannot lower.

A rule that returns `NotImplemented` leaves its op to that table. One that returns None keeps its op
whole, for the passes.
"""

import functools
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ....torch_internals import get_decompositions
from . import borders, degenerate, elementwise, extrema, masks, normalizations, resizes

_RULES = {
    op: rule
    for kind in (borders, degenerate, elementwise, extrema, masks, normalizations, resizes)
    for op, rule in kind.RULES.items()
}
# torch-mlir leaves PyTorch's decompositions of these out of its table, but they serve better.
_PYTORCHS = (
    *("addmv", "all", "dist", "logaddexp", "logaddexp2"),
    *("narrow_copy", "permute_copy", "unbind_copy", "view_copy"),
)


def with_our_rules(table: Mapping[Any, Any]) -> dict[Any, Any]:
    table = {**table, **get_decompositions([getattr(torch.ops.aten, name) for name in _PYTORCHS])}
    ours = {op: functools.partial(_either, rule, table.get(op)) for op, rule in _RULES.items()}
    return {**table, **ours}


def _either(
    rule: Callable[..., Any], otherwise: Callable[..., Any] | None, *args: Any, **kwargs: Any
) -> Any:
    result = rule(*args, **kwargs)
    if result is NotImplemented and otherwise:
        return otherwise(*args, **kwargs)
    return NotImplemented if result is None else result
