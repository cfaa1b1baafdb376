"""Scatters as gathers: each result element looks for the indices that name it."""

from collections.abc import Sequence
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.axes import Indexed, Neighbourhood
from ...ops.elements import Element
from ...ops.pooling import Numbering, Pooling, Scatter
from ...ops.sizes import Shape, all_of, flatten, maximum, minimum, product, select, unflatten
from ...planner.linalg.stages import Stages
from .. import arithmetic
from ..checks import check_no_stray_index
from ..control import State
from ..indexing import as_element, as_size, let
from ..reducers import Sum
from ..window_loops import fold_window
from .generic import Input, Iteration, generic, tabulate
from .reduction import Reduction
from .stages import emit_stage
from .tensors import Order, Tensor


class _Latest(Sum):
    """Keeps the last value that was sent. The second accumulator is 1 once there is one."""

    @property
    def rounds(self) -> bool:
        return False

    def identity(self, lanes: int | None = None) -> State:
        return [*super().identity(lanes), arithmetic.constant(0, Element.I32)]

    def combine(self, earlier: State, later: State) -> State:
        sent = arithmetic.equals(later[1], arithmetic.constant(1, Element.I32))
        return [arith.select(sent, new, old) for new, old in zip(later, earlier, strict=True)]


def _sent(reducer: Sum, value_and_index: State, point: Shape) -> State:
    """The state that one source element contributes to the result at `point`."""
    pooling = reducer.pooling
    target = flatten(point[len(pooling.batch) :], pooling.lengths)
    hits = arithmetic.equals(value_and_index[1], as_element(target, Element.I64))
    state = list(reducer.lift(value_and_index[0], ()))
    if isinstance(reducer, _Latest):
        state.append(arithmetic.constant(1, Element.I32))
    return [arith.select(hits, *pair) for pair in zip(state, reducer.identity(), strict=True)]


def emit_scatter(
    pooling: Pooling, operands: Sequence[Tensor], order: Order, stages: Stages, context: str
) -> list[Tensor]:
    """A plan has one stage if it knows the windows that the indices lie in, and else none."""
    scatter = pooling.operation
    assert isinstance(scatter, Scatter)
    if scatter.indices is Numbering.TENSOR:
        # Such an index may name another plane, so every dimension is an axis.
        axes = tuple(map(Indexed, pooling.result_shape, pooling.source_shape))
        pooling = replace(pooling, batch=(), axes=axes)
    reducer = _Latest(pooling) if scatter.unpool else Sum(pooling)
    if scatter.unpool:
        _check_range(pooling, operands[1], context)
    if not stages:
        return _search_neighbourhoods(reducer, operands, order)
    reduction = Reduction(
        stages[0],
        reducer,
        operands,
        order,
        lambda at, _, point: _sent(reducer, at, point),
        is_first=True,
        is_last=True,
    )
    return emit_stage(reduction)


def _scanned(indices: Tensor) -> Input:
    """The indices, for a reduction over their trailing dimensions.

    If IREE fuses their producer into it, it mixes up the dynamic sizes of that dispatch's results.
    """
    return Input(indices.unfused(), lambda at, loops: [ir.AffineConstantExpr.get(0), *at, *loops])


def _check_range(pooling: Pooling, indices: Tensor, context: str) -> None:
    plane = let(product(pooling.lengths))

    def body(at: Iteration) -> State:
        sent_to = as_size(at.inputs[0])
        stray = as_element(select(all_of(sent_to >= 0, sent_to < plane), 0, 1), Element.I32)
        return [arith.maxsi(at.outputs[0], stray)]

    zero = arithmetic.constant(0, Element.I32)
    (stray,) = generic([_scanned(indices)], [Tensor.filled((), (), zero)], body, len(indices.shape))
    check_no_stray_index(stray.at(()), pooling, context)


def _search_neighbourhoods(reducer: Sum, operands: Sequence[Tensor], order: Order) -> list[Tensor]:
    """Indices may point anywhere, so measure how far those of each plane stray, and look that far.

    Indices that a pooling produced stray by about a window, which keeps the work linear.
    """
    pooling = reducer.pooling
    batch = len(pooling.batch)
    readers = [operand.reader() for operand in operands]
    axes = [Neighbourhood(axis.outputs, axis.length) for axis in pooling.axes]

    def body(at: Iteration) -> State:
        bounds = [as_size(bound) for bound in at.inputs]
        reached = [
            replace(axis, nearest=nearest, farthest=farthest)
            for axis, nearest, farthest in zip(axes, bounds[::2], bounds[1::2], strict=True)
        ]

        def read(position: Shape) -> State:
            pair = [reader(at.point[:batch] + position) for reader in readers]
            return _sent(reducer, pair, at.point)

        return reducer.finish(fold_window(reducer, reached, at.point[batch:], read), at.point)

    bounds = _measure_reach(pooling, axes, operands[1])
    inputs = [Input(bound, lambda point, _: point[:batch]) for bound in bounds]
    return tabulate(pooling.result_shape, order, pooling.result_elements, body, inputs)


def _measure_reach(
    pooling: Pooling, axes: Sequence[Neighbourhood], indices: Tensor
) -> list[Tensor]:
    """By plane and axis, the least and greatest offset of a source from its target's place."""

    def body(at: Iteration) -> State:
        sent_to = as_size(at.inputs[0])
        inside = let(all_of(sent_to >= 0, sent_to < product(pooling.lengths)))
        target = unflatten(let(select(inside, sent_to, 0)), pooling.lengths)  # type: ignore[arg-type]
        bounds = iter(at.outputs)
        widened = []
        for axis, source, coordinate in zip(axes, at.taps, target, strict=True):
            offset = let(select(inside, source - axis.place(coordinate), 0))  # type: ignore[arg-type]
            widened += [extreme(as_size(next(bounds)), offset) for extreme in (minimum, maximum)]
        return [as_element(bound, Element.I64) for bound in widened]

    zero = arithmetic.constant(0, Element.I64)
    order = tuple(range(len(pooling.batch)))
    outputs = [Tensor.filled(pooling.batch, order, zero) for _ in range(2 * len(axes))]
    return generic([_scanned(indices)], outputs, body, len(axes))
