"""Checks that run with the compiled code. `context` leads the message of one that fails."""

from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import cf

from ..ops.elements import Element
from ..ops.pooling import Pooling
from ..ops.rules import Rule
from ..ops.sizes import product
from .arithmetic import constant, equals
from .indexing import truth


def check_rules(rules: Sequence[Rule], context: str) -> None:
    for rule in rules:
        cf.assert_(truth(rule.holds), context + rule.message)


def check_no_stray_index(stray: ir.Value, pooling: Pooling, context: str) -> None:
    """`stray` is an i32 that is zero if every index of an unpooling lies within its plane."""
    plane = product(pooling.lengths)
    size = plane if isinstance(plane, int) else "the output plane's size"
    message = f"{context}an index is out of range: each must be at least 0 and less than {size}"
    cf.assert_(equals(stray, constant(0, Element.I32)), message)
