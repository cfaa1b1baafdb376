"""Finding norms, whether they are one op or are spelled out. No IR is created."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from torch_mlir import ir

from ...ops.epilogue import REALS
from .. import constants
from ..mlir.torch_values import argument, contents, declared, name_of, producer
from ..mlir.traversal import find_ops
from ..pooling.onnx_operators import onnx_attributes, optional_operand
from .arguments import plain_argument, stem_of, uncast

_Ops = tuple[ir.Operation, ...]
GROUP_NORMS = ("group_norm", "instance_norm", "GroupNormalization", "InstanceNormalization")


class Mean(NamedTuple):
    """Of `source` over `axes`, and then over the channels of each of so many `groups`."""

    source: ir.Value
    axes: frozenset[int]
    groups: int | None = None
    ops: _Ops = ()


class Norm(NamedTuple):
    """`last` gives the normalized tensor, times the `gain` and plus the `bias` that it has."""

    mean: Mean
    is_centred: bool
    epsilon: float
    last: ir.Operation
    gain: ir.Value | None = None
    bias: ir.Value | None = None


def find_norms(root: ir.Operation) -> list[Norm]:
    ops = find_ops(root, lambda op: op.name.startswith("torch.") and stem_of(op) in _READERS)
    return [norm for op in ops if (norm := _READERS[stem_of(op)](op))]


def reduced_axes(op: ir.Operation) -> frozenset[int] | None:
    """Those that a reduction names, counted from the front, if they are constants."""
    given, rank = optional_operand(op, 1), len(declared(op.operands[0])[0] or ())
    if name_of(op).startswith("onnx."):
        listed: Any = onnx_attributes(op).get("axes") if given is None else contents(given)
    else:
        listed = [axis] if isinstance(axis := argument(op.operands[1]), int) else axis
    if not (isinstance(listed, list) and listed and all(isinstance(n, int) for n in listed)):
        return None
    return frozenset(n % rank for n in listed) if all(-rank <= n < rank for n in listed) else None


def _layer_norm(op: ir.Operation) -> Norm | None:
    source, name, attributes = op.operands[0], stem_of(op), onnx_attributes(op)
    rank, is_centred = len(declared(source)[0] or ()), name != "rms_norm"
    if name == "LayerNormalization":
        first, epsilon = attributes.get("axis", -1), attributes.get("epsilon", 1e-5)
        gain, bias = (optional_operand(op, n) for n in (1, 2))
    else:
        sizes, epsilon = argument(op.operands[1]), plain_argument(op.operands[3 + is_centred])
        first = -len(sizes) if isinstance(sizes, list) else 0
        gain, bias = optional_operand(op, 2), optional_operand(op, 3) if is_centred else None
        epsilon = float(np.finfo(np.float32).eps) if epsilon is None else epsilon
    is_plain = first in (-1, rank - 1) and isinstance(epsilon, float) and len(op.results) == 1
    mean = Mean(source, frozenset([rank - 1]))
    return Norm(mean, is_centred, epsilon, op, gain, bias) if is_plain else None


def read_group_norm(op: ir.Operation) -> Norm | None:
    """An instance norm has a group for each channel, which it leaves unsaid."""
    source, *given = op.operands
    attributes = onnx_attributes(op)
    groups, epsilon = attributes.get("num_groups"), attributes.get("epsilon", 1e-5)
    if stem_of(op) == "group_norm":
        groups, epsilon = plain_argument(given.pop(0)), plain_argument(given[2])
    elif stem_of(op) == "instance_norm":
        if list(map(plain_argument, given[2:5])) != [None, None, True]:
            return None
        epsilon = plain_argument(given[6])
    rank = len(declared(source)[0] or ())
    if not (rank > 1 and isinstance(groups, int | None) and isinstance(epsilon, float)):
        return None
    # An exporter's group norm has ones and zeros here, and its own vectors after a reshape.
    gain, bias = map(_unless_all, given, (1, 0))
    return Norm(Mean(source, frozenset(range(2, rank)), groups), True, epsilon, op, gain, bias)


def _unless_all(vector: ir.Value, neutral: int) -> ir.Value | None:
    return (
        vector
        if declared(vector)[1] and not np.all(constants.evaluate(vector) == neutral)
        else None
    )


def _spelled_out(last: ir.Operation) -> Norm | None:
    """`centred / sqrt(variance + epsilon)`, or a product with the reciprocal of that root."""
    if len(last.operands) != 2:
        return None
    divides = stem_of(last).lower() == "div"
    for value, factor in [tuple(last.operands), tuple(last.operands)[::-1]][: 2 - divides]:
        base, power, ops = _as_power(factor)
        total = _made_by(base, "add") if power == (0.5 if divides else -0.5) else None
        if total is None or not isinstance(epsilon := plain_argument(total.operands[1]), float):
            continue
        if found := _spread_of(uncast(value), total.operands[0]):
            mean, is_centred = found
            return Norm(mean._replace(ops=(*mean.ops, total, *ops)), is_centred, epsilon, last)
    return None


def _spread_of(value: ir.Value, spread: ir.Value) -> tuple[Mean, bool] | None:
    """If `spread` is the mean square of `value`: what that is of, and whether it was centred."""
    difference = _made_by(value, "sub")
    mean = difference and _mean(difference.operands[1])
    if mean and difference and uncast(difference.operands[0]) == mean.source:
        mean = mean._replace(ops=(*mean.ops, difference))
    else:
        mean = None
    if (variance := _reduction(spread, "var")) is not None:
        is_same = mean and mean[:3] == (uncast(variance.source), *variance[1:3])
        return (mean._replace(ops=variance.ops + mean.ops), True) if mean and is_same else None
    squares = _mean(spread)
    base, power, ops = _as_power(squares.source) if squares else (value, 0, ())
    if squares is None or power != 2:
        return None
    ops, twin = squares.ops + ops, _made_by(base, "sub")
    is_twin = twin and difference and list(twin.operands)[:2] == list(difference.operands)[:2]
    if uncast(base) != value and not is_twin:
        return None
    if mean and mean[1:3] == squares[1:3]:
        return mean._replace(ops=(*mean.ops, *ops, *filter(None, [twin]))), True
    return squares._replace(source=value, ops=ops), False


def _made_by(value: ir.Value, stem: str) -> ir.Operation | None:
    """The op of this name in either dialect, unless it has a factor on its second operand."""
    op = producer(value)
    is_plain = op and stem_of(op).lower() == stem and len(op.operands) > 1
    factors = list(op.operands)[2:] if op else []
    return op if is_plain and all(plain_argument(factor) == 1 for factor in factors) else None


def _as_power(value: ir.Value) -> tuple[ir.Value, float, _Ops]:
    """The furthest base of which a value is a root, a reciprocal or a square."""
    power, ops = 1.0, list[ir.Operation]()
    while (op := producer(value)) and len(ops) < 3 and power in (1, -1):
        stem, given = stem_of(op).lower(), list(op.operands)
        exponent: Any = {"sqrt": 0.5, "rsqrt": -0.5, "reciprocal": -1, "square": 2}.get(stem)
        if stem == "pow":
            exponent = plain_argument(given[1])
        elif stem == "mul" and given[0] == given[1]:
            exponent = 2
        elif stem == "mul" and plain_argument(given[1]) == 1:
            exponent = 1
        elif stem == "div" and len(given) == 2 and plain_argument(given[0]) == 1:
            exponent, given = -1, given[1:]
        if not isinstance(exponent, int | float):
            break
        value, power, ops = given[0], power * exponent, [*ops, op]
    return value, power, tuple(ops)


def _reduction(value: ir.Value, kind: str) -> Mean | None:
    """One op's "mean" or biased "var", which keeps the axes that it reduces."""
    op, name = producer(value), name_of(producer(value))
    if op is None or not len(op.operands) or declared(value)[1] not in REALS:
        return None
    source = op.operands[0]
    rank = len(declared(source)[0] or ())
    found = "mean" if name in ("torch.aten.mean.dim", "onnx.ReduceMean") else None
    if name in ("torch.aten.var_mean.correction", "torch.aten.var.correction"):
        is_biased = plain_argument(op.operands[2]) == 0
        found = "mean" if value.result_number == 1 else "var" if is_biased else None
    if found != kind or len(declared(value)[0] or ()) != rank:
        return None
    axes = reduced_axes(op)
    return Mean(source, axes, None, (op,)) if axes else None


def _mean(value: ir.Value) -> Mean | None:
    """A mean of means too."""
    found = Mean(value, frozenset())
    while (inner := _reduction(found.source, "mean")) and not inner.axes & found.axes:
        found = Mean(uncast(inner.source), found.axes | inner.axes, ops=found.ops + inner.ops)
    return found if found.axes else None


_READERS: dict[str, Callable[[ir.Operation], Norm | None]] = {
    **dict.fromkeys(("layer_norm", "rms_norm", "LayerNormalization"), _layer_norm),
    **dict.fromkeys(GROUP_NORMS, read_group_norm),
    **dict.fromkeys(("mul", "Mul", "div", "Div"), _spelled_out),
}
