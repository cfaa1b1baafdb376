"""Emit our pooling into a function of your own, with no Torch op. See docs/builder.md."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from .description.axes import Axis, Sliding, adaptive, whole
from .description.elements import Element
from .description.pooling import Average, Max, Numbering, Pooling, Scatter, Spread
from .description.rules import Rules
from .description.sizes import Shape, Size, maximum, substitute, symbol
from .emitters import arithmetic
from .emitters.control import State
from .emitters.indexing import index
from .emitters.linalg.generic import Input, Iteration, tabulate
from .emitters.linalg.pooling import emit_pooling
from .emitters.linalg.tensors import Order, Tensor, logical
from .errors import InvalidPoolingError, UnsupportedPoolingError
from .planner.linalg import strategies as planner
from .targets.target import as_target

__all__ = ["Pool", "emit"]

PerAxis = int | Sequence[int]


@dataclass(frozen=True)
class Pool:
    """A pooling. With neither `kernel` nor `output_size` it is global.

    Per-axis arguments follow the spatial letters of `layout`; one integer serves every axis.
    """

    kind: str  # "max" or "average"
    layout: str
    kernel: PerAxis | None = None
    stride: PerAxis = 1
    dilation: PerAxis = 1
    # "VALID", "SAME", or for each axis a pad or a (leading, trailing) pair.
    padding: str | int | Sequence[int | tuple[int, int]] = "VALID"
    ceil_mode: bool = False
    count_padding: bool = False
    output_size: PerAxis | None = None
    unsigned: bool = False


def emit(
    pool: Pool,
    x: ir.Value,
    *,
    grad: ir.Value | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    y: ir.Value | None = None,
    strategy: str | None = None,
    target: str = "cpu",
) -> ir.Value:
    """Emit `alpha * result + beta * y` at the ambient insertion point, and return it.

    The result is the pooling of `x` or, given the gradient `grad` of that, the gradient of `x`. An
    average is linear, so its double backward is `emit(pool, g)`. Nothing is emitted on an error.
    """
    planner.check_strategy(strategy)
    tuned_for = as_target(target)
    rules = Rules()
    try:
        order, forward = _describe(pool, x, rules)
        steps = [forward] if grad is None else _gradient_steps(forward)
        if grad is not None:
            _check_like("grad", grad, x, forward.result_shape, order, rules)
        _check_blend(steps[-1], alpha, beta, y, x, order, rules)
    except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
        raise type(refusal)(refusal.about(f"{pool.kind} pool")) from None
    dimensions = _Dimensions()
    checks, poolings = substitute((tuple(rules.deferred), tuple(steps)), dimensions)
    results: list[Tensor] = []
    for pooling in poolings:
        source = Tensor(grad if pooling.is_backward else x, pooling.source_shape, order).typed()
        plan = planner.plan(pooling, strategy, tuned_for, order)
        operands = [source, *results[1:]]
        results = emit_pooling(pooling, plan, operands, order, checks, f"'{pool.kind} pool': ")
        checks = ()
    return _blend(results[0], forward.element, alpha, beta, y)


class _Dimensions(dict[Any, Size]):
    def __missing__(self, handle: tuple[ir.Value, int]) -> Size:
        self[handle] = symbol(tensor.dim(handle[0], index(handle[1])))
        return self[handle]


def _parse_layout(layout: str) -> tuple[Order, int, dict[int, int]]:
    """The order of the dimensions, the number of spatial ones, and the size of each block."""
    names = re.findall(r"[A-Z]|\d+[nc]", layout)
    letters = [name[-1] for name in names]
    batch = [n for n, letter in enumerate(letters) if letter in "NCnc"]
    spatial = [n for n in range(len(names)) if n not in batch]
    if "".join(names) != layout or len(set(letters)) < len(letters) or not spatial:
        raise InvalidPoolingError(
            f"layout is {layout!r}, but must name each dimension once, as NHWC and NCHW16c do: "
            "N, C, blocks of those, and another capital for each spatial axis"
        )
    order = tuple((batch + spatial).index(n) for n in range(len(names)))
    return order, len(spatial), {n: int(name[:-1]) for n, name in enumerate(names) if name[:-1]}


def _shape(name: str, value: ir.Value, order: Order) -> Shape:
    kind = getattr(value, "type", None)
    if not isinstance(kind, ir.RankedTensorType) or kind.rank != len(order):
        raise InvalidPoolingError(
            f"{name} has type {kind}, but must be a tensor of rank {len(order)}"
        )
    sizes = [symbol((value, n)) if size < 0 else size for n, size in enumerate(kind.shape)]
    return tuple(logical(sizes, order))


def _element(pool: Pool, x: ir.Value) -> Element:
    accepted = [e for e in Element if pool.kind == "max" or e.is_float or e is Element.I64]
    if pool.unsigned:
        accepted = [Element.U8] if pool.kind == "max" else []
    for element in accepted:
        if arithmetic.type_of(element) == x.type.element_type:
            return element
    raise UnsupportedPoolingError(
        f"the element type is {x.type.element_type}, but must be a float, a signless i64 or, "
        "for max, any signless integer; only an i8 may be unsigned"
    )


def _describe(pool: Pool, x: ir.Value, rules: Rules) -> tuple[Order, Pooling]:
    rules.require(
        pool.kind in ("max", "average"), f"kind is {pool.kind!r}, but must be max or average"
    )
    order, rank, blocks = _parse_layout(pool.layout)
    shape = _shape("x", x, order)
    for position, size in blocks.items():
        rules.same_shape(f"the block of {pool.layout}", [shape[order[position]]], [size])
    rules.not_empty(shape[-rank:])
    operation = Max() if pool.kind == "max" else Average(pool.count_padding)
    pooling = Pooling(
        operation, shape[:-rank], _axes(pool, shape[-rank:], rules), _element(pool, x)
    )
    rules.countable(pooling)
    return order, pooling


def _axes(pool: Pool, lengths: Shape, rules: Rules) -> tuple[Axis, ...]:
    def per_axis(name: str, given: Any, lowest: int) -> list[int]:
        values = list(given) if isinstance(given, Sequence) else [given] * len(lengths)
        rules.require(
            len(values) == len(lengths) and all(isinstance(value, int) for value in values),
            f"{name} is {given}, but must have one integer for each of {len(lengths)} spatial axes",
        )
        rules.in_range(name, values, lowest)
        return values

    if pool.output_size is not None:
        rules.require(
            pool.kernel is None, "kernel and output_size are both given, but only one may be"
        )
        return tuple(map(adaptive, lengths, per_axis("output_size", pool.output_size, 1)))
    if pool.kernel is None:
        return tuple(map(whole, lengths))
    columns = [per_axis(name, getattr(pool, name), 1) for name in ("kernel", "stride", "dilation")]
    axes = [replace(axis, ceil_mode=pool.ceil_mode) for axis in map(Sliding, lengths, *columns)]
    if pool.padding == "SAME":
        totals = [maximum(axis.same_total_pad(), 0) for axis in axes]
        axes = [
            a.padded(total // 2, total - total // 2) for a, total in zip(axes, totals, strict=True)
        ]
    elif pool.padding != "VALID":
        rules.require(
            not isinstance(pool.padding, str),
            f"padding is {pool.padding!r}, but must be SAME, VALID or numbers",
        )
        pads = pool.padding if isinstance(pool.padding, Sequence) else [pool.padding] * len(axes)
        pairs = [pad if isinstance(pad, Sequence) and len(pad) == 2 else (pad, pad) for pad in pads]
        before, after = (per_axis("padding", [pair[end] for pair in pairs], 0) for end in (0, 1))
        axes = list(map(Sliding.padded, axes, before, after))
    rules.windows_fit(axes)
    return tuple(axes)


def _gradient_steps(forward: Pooling) -> list[Pooling]:
    if isinstance(forward.operation, Average):
        return [replace(forward, operation=Spread(forward.operation))]
    if not forward.element.is_float:
        raise UnsupportedPoolingError(
            f"the element type is {forward.element}, but a gradient needs a float"
        )
    # A window of padding alone has an index outside itself, so its gradient is dropped.
    return [
        replace(forward, operation=Max(Numbering.PLANE)),
        replace(forward, operation=Scatter(within_windows=True)),
    ]


def _check_like(
    name: str, value: ir.Value, x: ir.Value, shape: Shape, order: Order, rules: Rules
) -> None:
    rules.same_shape(name, _shape(name, value, order), shape)
    found, wanted = value.type.element_type, x.type.element_type
    rules.require(found == wanted, f"{name} has element type {found}, but must have {wanted}")


def _check_blend(
    pooling: Pooling,
    alpha: float,
    beta: float,
    y: ir.Value | None,
    x: ir.Value,
    order: Order,
    rules: Rules,
) -> None:
    rules.require(
        pooling.element.is_float or (alpha, beta) == (1, 0),
        f"alpha is {alpha} and beta is {beta}, but {pooling.element} takes only 1 and 0",
    )
    if beta != 0:
        rules.require(y is not None, f"beta is {beta}, so y must be given")
        _check_like("y", y, x, pooling.result_shape, order, rules)


def _blend(
    result: Tensor, element: Element, alpha: float, beta: float, y: ir.Value | None
) -> ir.Value:
    """As in cuDNN, `y` is not read when `beta` is zero."""
    if (alpha, beta) == (1, 0):
        return result.value
    terms = [(alpha, result)] + ([(beta, replace(result, value=y).typed())] if beta != 0 else [])
    wide = element.widened

    def body(at: Iteration) -> State:
        scaled = [
            arith.mulf(arithmetic.constant(factor, wide), arithmetic.convert(value, element, wide))
            for (factor, _), value in zip(terms, at.inputs, strict=True)
        ]
        return [arithmetic.convert(arith.addf(*scaled) if beta != 0 else scaled[0], wide, element)]

    inputs = [Input(term) for _, term in terms]
    return tabulate(result.shape, result.order, [element], body, inputs)[0].value
