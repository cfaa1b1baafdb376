"""From a `Pool` and its operands to linalg."""

import math
from dataclasses import replace
from numbers import Real

from torch_mlir import ir
from torch_mlir.dialects import arith, tensor

from ...errors import InputError, InvalidPoolingError, UnsupportedPoolingError
from ...ops.elements import Element
from ...ops.pooling import Average, AverageGradient, Max, Numbering, Pooling, Scatter
from ...ops.rules import Rules
from ...ops.sizes import substitute, symbol, symbols_in
from ...planner.linalg import strategies
from ...planner.pooling import check_strategy
from ...planner.targets.target import TARGET_NAMES, Target, as_target
from .. import arithmetic
from ..control import State
from ..indexing import index
from ..linalg.generic import Input, Iteration, tabulate
from ..linalg.strategies import emit_pooling
from ..linalg.tensors import Tensor
from .ir_operands import as_operand, check_like, element_of, shape_of
from .layout_names import Layout, parse_layout
from .pool import Pool, axes_of


def emit(
    pool: Pool,
    x: ir.Value,
    *,
    grad: ir.Value | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    y: ir.Value | None = None,
    strategy: str | None = None,
    target: str | Target = "cpu",
) -> ir.Value:
    """Emit `alpha * result + beta * y` at the ambient insertion point, and return it.

    The result is the pooling of `x` or, given the gradient `grad` of that, the gradient of `x`. An
    average is linear, so its double backward is `emit(pool, g)`. The IR is linalg for every
    target, so "iree-cpu" gives what "cpu" does, and "iree-gpu" what "gpu" does. Nothing is emitted
    on an error.
    """
    if not isinstance(pool, Pool):
        raise InputError(f"pool is a {type(pool).__name__}, but must be a builder.Pool")
    check_strategy(strategy, strategies.STRATEGIES)
    tuned_for = as_target(str(target).removeprefix("iree-") if target in TARGET_NAMES else target)
    layout, rules = parse_layout(pool.layout), Rules()
    order = layout.order
    try:
        x = as_operand("x", x)
        grad = None if grad is None else as_operand("grad", grad)
        y = None if y is None else as_operand("y", y)
        forward = _describe(pool, layout, x, rules)
        steps = [forward] if grad is None else _gradient_steps(forward)
        if grad is not None:
            check_like("grad", grad, x, forward.result_shape, order, rules)
        _check_factors(alpha, beta, forward.element)
        if beta != 0:
            rules.require(y is not None, f"beta is {beta}, so y must be given")
            check_like("y", y, x, steps[-1].result_shape, order, rules)
    except (InvalidPoolingError, UnsupportedPoolingError) as refusal:
        raise type(refusal)(refusal.about(f"{pool.kind} pool")) from None

    # Everything is accepted, so from here on IR may be created.
    accepted = (tuple(rules.deferred), tuple(steps))
    sizes = {d: symbol(tensor.dim(d.value, index(d.position))) for d in symbols_in(accepted)}
    checks, poolings = substitute(accepted, sizes)
    results: list[Tensor] = []
    for pooling in poolings:
        source = Tensor(grad if pooling.is_backward else x, pooling.source_shape, order).typed()
        plan = strategies.plan(pooling, strategy, tuned_for, order)
        # The gradient of a max takes the indices that the step before it found.
        operands = [source, *results[1:]]
        results = emit_pooling(pooling, plan, operands, order, checks, f"'{pool.kind} pool': ")
        checks = ()
    return _blend(results[0], forward.element, float(alpha), float(beta), y)


def _describe(pool: Pool, layout: Layout, x: ir.Value, rules: Rules) -> Pooling:
    shape = shape_of("x", x, layout.order)
    for dimension, size in layout.blocks.items():
        rules.same_shape(f"the block of {pool.layout}", [shape[dimension]], [size])
    batch, lengths = shape[: -layout.rank], shape[-layout.rank :]
    rules.not_empty(lengths)
    operation = Max() if pool.kind == "max" else Average(bool(pool.count_padding))
    pooling = Pooling(operation, batch, axes_of(pool, lengths, rules), element_of(pool, x))
    rules.countable(pooling)
    return pooling


def _gradient_steps(forward: Pooling) -> list[Pooling]:
    if isinstance(forward.operation, Average):
        return [replace(forward, operation=AverageGradient(forward.operation))]
    if not forward.element.is_float:
        raise UnsupportedPoolingError(
            f"the element type is {forward.element}, but a gradient needs a float"
        )
    # A window of padding alone has an index outside itself, so its gradient is dropped.
    return [
        replace(forward, operation=Max(Numbering.PLANE)),
        replace(forward, operation=Scatter(within_windows=True)),
    ]


def _is_finite(factor: object) -> bool:
    try:
        return isinstance(factor, Real) and math.isfinite(factor)
    except OverflowError:
        return False


def _check_factors(alpha: float, beta: float, element: Element) -> None:
    for name, factor in {"alpha": alpha, "beta": beta}.items():
        if not _is_finite(factor):
            raise InvalidPoolingError(f"{name} is {factor!r}, but must be a finite number")
    if not element.is_float and (alpha, beta) != (1, 0):
        raise InvalidPoolingError(
            f"alpha is {alpha} and beta is {beta}, but {element} takes only 1 and 0"
        )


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
