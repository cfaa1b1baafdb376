"""A convolution as linalg: a matmul for each depth tap or, if depthwise, a weighted sum."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from torch_mlir import ir
from torch_mlir.dialects import arith, math, tensor

from ...ops.axes import Sliding
from ...ops.convolution import Convolution
from ...ops.elements import Element
from ...ops.sizes import (
    Shape,
    Size,
    all_of,
    ceil_div,
    equal,
    flatten,
    held,
    maximum,
    minimum,
    product,
    provably,
    unflatten,
)
from ...planner.convolution.portable import Matmuls, PortablePlan, Spreading, WeightedSums
from ..arithmetic import constant, convert
from ..control import State, choose, fold
from ..indexing import as_element, as_size
from ..linalg.generic import Affine, Input, Iteration, generic, laid_out, table, tabulate
from ..linalg.tensors import Order, Tensor, channels_last, row_major, tensor_type


def emit_convolution(
    convolution: Convolution,
    plan: PortablePlan,
    operands: Sequence[Tensor],
    scales: Sequence[float],
) -> Tensor:
    """Takes the input, the weight and any bias. Half types are summed in f32, and rounded once.

    `scales` has the size of one step of as many operands, if they are dequantized integers.
    """
    element = convolution.element
    # Sums of whole numbers are exact. A rounding error could tip the quantize that follows, and a
    # deep network turns one such step into several.
    source, weight, *bias = *map(_in_steps, operands, scales), *operands[len(scales) :]
    match plan:
        case Matmuls():
            sums = _matmuls(convolution, plan, source, weight)
        case WeightedSums():
            sums = _depthwise(convolution, plan, source, weight)
        case Spreading():
            sums = _spread(convolution, plan, source, weight)

    def finish(at: Iteration) -> State:
        total = at.inputs[0]
        if len(scales) == 3:
            total = arith.addf(total, at.inputs[1])
        if scales:
            total = arith.mulf(total, constant(scales[0] * scales[1], element))
        if bias and len(scales) < 3:
            total = arith.addf(total, convert(at.inputs[1], element, element.widened))
        return [convert(total, element.widened, element)]

    inputs = [Input(sums), *(Input(vector, lambda at, _: [at[1]]) for vector in bias)]
    return table(sums.shape, element, finish, *inputs)


def _in_steps(dequantized: Tensor, scale: float) -> Tensor:
    """The whole numbers that `scale` was multiplied by, as floats."""

    def divide(at: Iteration) -> State:
        return [math.roundeven(arith.divf(at.inputs[0], constant(scale, Element.F32)))]

    shape, order = dequantized.shape, dequantized.order
    return tabulate(shape, order, [Element.F32], divide, [Input(dequantized)])[0]


def _matmuls(convolution: Convolution, plan: Matmuls, source: Tensor, weight: Tensor) -> Tensor:
    """Gather the taps of each plane once, and multiply a shifted run of planes for each depth tap.

    This writes a third of what gathering all the taps of a 3x3x3 kernel would.
    """
    batch, groups, element = convolution.batch, convolution.groups, convolution.element
    (depth, *plane), shifts = convolution.windows, plan.shifts
    axes = (replace(depth, kernel=1) if shifts > 1 else depth, *plane)
    order = (0, 1, *range(3, 3 + len(axes)), 2)

    grouped = source.reshaped((batch, groups, convolution.channels, *convolution.lengths))
    rows = _gathered(_arranged(grouped, order, element), axes, element.widened)
    blocks = _in_blocks(convolution, plan, weight)
    _, _, count, taps, lanes = blocks.shape
    rows = rows.padded((0, 0, 0, 0), (0, 0, 0, taps - rows.shape[3]), constant(0, element.widened))
    area, positions = product(convolution.outputs[1:]), product(convolution.outputs)
    # IREE keeps a tile of the last two loops in registers: here, positions by a block of features.
    sums = _zeros((batch, groups, count, positions, lanes), (0, 1, 2, 3, 4), element)
    for shift in range(shifts):
        first = shift * depth.dilation * area
        run = rows.sliced((0, 0, first, 0), (batch, groups, positions, taps))
        block = blocks.sliced((shift, 0, 0, 0, 0), (1, *blocks.shape[1:]))
        factors = [
            Input(run, lambda at, tap: [at[0], at[1], at[3], tap[0]]),
            Input(block, lambda at, tap: [_first(), at[1], at[2], tap[0], at[4]]),
        ]
        sums = _unfused(generic(factors, [sums], _multiply_add, reductions=1)[0])

    by_feature = _arranged(sums, (0, 1, 2, 4, 3), element.widened)
    padded = by_feature.reshaped((batch, groups, count * lanes, positions))
    wanted = padded.sliced((0, 0, 0, 0), (batch, groups, convolution.features, positions))
    return wanted.reshaped(convolution.result_shape)


def _gathered(source: Tensor, axes: Sequence[Sliding], element: Element) -> Tensor:
    """A row of taps and channels for each window, from groups whose channels lie last in memory."""
    batch, groups, channels = source.shape[:3]
    outputs, kernel = [axis.outputs for axis in axes], [axis.kernel for axis in axes]
    rows = (batch, groups, product(outputs), product(kernel) * channels)
    if all(axis.is_identity for axis in axes):
        return source.reshaped(rows)
    read, rank = source.reader(), len(axes)

    def copy(at: Iteration) -> State:
        steps = zip(axes, at.point[2:], at.point[2 + rank :], strict=False)
        positions = [held(a.start(output) + tap * a.dilation, a.length) for a, output, tap in steps]
        is_real = all_of(*map(equal, positions, map(as_size, at.inputs)))
        value = read((*at.point[:2], at.point[-1], *positions))
        return choose(is_real, [value], [constant(0, element)])

    # Without these operands IREE merges all the loops into one, and copies element by element.
    tables = [_tap_positions(axis, 2 + n, 2 + rank + n) for n, axis in enumerate(axes)]
    shape = (batch, groups, *outputs, *kernel, channels)
    return table(shape, element, copy, *tables).reshaped(rows)


def _tap_positions(axis: Sliding, output_loop: int, tap_loop: int) -> Input:
    """A table of where each tap of each window lies, which may be in the padding."""

    def position(at: Iteration) -> State:
        return [as_element(axis.start(at.point[0]) + at.point[1] * axis.dilation, Element.I64)]

    places = table((axis.outputs, axis.kernel), Element.I64, position)
    return Input(places.unfused(), lambda at, _: [_first(), at[output_loop], at[tap_loop]])


def _in_blocks(convolution: Convolution, plan: Matmuls, weight: Tensor) -> Tensor:
    """The weights by shift, group, block of features, tap and channel, and feature in the block.

    IREE does this at compile time if they are constant.
    """
    groups, features, channels = convolution.groups, convolution.features, convolution.channels
    lanes, shifts = plan.lanes, plan.shifts
    count, taps = ceil_div(features, lanes), product(convolution.kernel) // shifts
    padded = _regrouped(weight, (groups, features, channels * shifts * taps)).padded(
        (0, 0, 0), (0, count * lanes - features, 0), constant(0, convolution.element)
    )
    split = _regrouped(padded, (groups, count, lanes, channels, shifts, taps))
    arranged = _arranged(split, (4, 0, 1, 5, 3, 2), convolution.element)
    blocks = _regrouped(arranged, (shifts, groups, count, taps * channels, lanes))
    missing = (0, 0, 0, -(taps * channels) % plan.row_multiple, 0)
    return blocks.padded((0,) * 5, missing, constant(0, convolution.element.widened))


def _depthwise(
    convolution: Convolution, plan: WeightedSums, source: Tensor, weight: Tensor
) -> Tensor:
    """A weighted sum of taps that is written out in full, on vectors of channels."""
    axes, element = convolution.windows, convolution.element
    rank, order = len(axes), channels_last(len(axes) + 2)
    before, after = zip((0, 0), (0, 0), *((a.pad_before, a.pad_after) for a in axes), strict=True)
    zero = constant(0, element.widened)
    read = _arranged(source, order, element).padded(before, after, zero).reader()
    filters = _arranged(weight, (*range(1, rank + 2), 0), element)

    def add_taps(taps: Sequence[tuple[int, ...]], at: Iteration) -> State:
        total = at.outputs[0]
        for tap, scale in zip(taps, at.inputs, strict=True):
            steps = zip(axes, at.point[2:], tap, strict=True)
            position = [output * axis.stride + n * axis.dilation for axis, output, n in steps]
            total = arith.addf(total, arith.mulf(read((*at.point[:2], *position)), scale))
        return [total]

    sums = _zeros(convolution.result_shape, order, element)
    kernel = list(itertools.product(*(range(axis.most_taps or 0) for axis in axes)))
    for first in range(0, len(kernel), plan.taps_per_op):
        taps = kernel[first : first + plan.taps_per_op]
        one_tap = (convolution.groups, *[1] * (rank + 1))
        scales = [filters.sliced((0, 0, *tap), one_tap) for tap in taps]
        inputs = [Input(scale, lambda at, _: [at[1], *[_first()] * (rank + 1)]) for scale in scales]
        sums = _unfused(generic(inputs, [sums], partial(add_taps, taps))[0])
    return sums


def _spread(convolution: Convolution, plan: Spreading, source: Tensor, weight: Tensor) -> Tensor:
    """Multiply each position by every tap, and have each result add up its products."""
    products, element = plan.products, convolution.element
    by_channel = _regrouped(weight, (products.groups, products.channels, products.features))
    by_feature = laid_out(by_channel, (0, 2, 1))
    filters = _regrouped(by_feature, products.operand_shapes[1])
    read = _matmuls(products, plan.matmuls, source, filters).reader()
    axes, windows, kernel = convolution.axes, convolution.windows, convolution.kernel
    # A result looks through the windows that span it, or through the taps if those are fewer.
    reach = [min(a.most_taps or 0, w.most_taps or 0) for a, w in zip(axes, windows, strict=True)]

    def gather(at: Iteration) -> State:
        def add(number: Size, total: State) -> State:
            positions, taps, checks = [], [], []
            for axis, window, output, back in zip(
                axes, windows, at.point[2:], unflatten(number, reach), strict=True
            ):
                padded = output + window.pad_before
                position = padded // window.stride - back
                if provably(window.kernel < (axis.most_taps or 0)):
                    position = maximum(padded - back * window.dilation, 0) // window.stride
                    checks.append(equal(padded - position * window.stride, back * window.dilation))
                offset = output - window.start(position)
                checks += position >= 0, position < axis.length
                checks += offset < window.span, equal(offset % window.dilation, 0)
                positions.append(held(position, axis.length))
                taps.append(minimum(offset // window.dilation, window.kernel - 1))
            channel = flatten((at.point[1], *taps), (1, *kernel))
            term = read((at.point[0], channel, *positions))
            return choose(all_of(*checks), [arith.addf(total[0], term)], total)

        return fold(0, product(reach), [constant(0, element.widened)], add)

    return table(convolution.result_shape, element.widened, gather)


def _multiply_add(at: Iteration) -> State:
    return [arith.addf(at.outputs[0], arith.mulf(*at.inputs))]


def _unfused(sums: Tensor) -> Tensor:
    """IREE may fail if it fuses two steps of a sum, and is slow if it fuses a transpose in."""
    dimensions = [[0, 1], *([n + 1] for n in range(1, len(sums.shape)))]
    view = tensor.collapse_shape(sums.value.type, sums.unfused().value, dimensions)
    return replace(sums, value=view)


def _zeros(shape: Shape, order: Order, element: Element) -> Tensor:
    return Tensor.filled(shape, order, constant(0, element.widened))


def _first() -> Affine:
    return ir.AffineConstantExpr.get(0)


def _arranged(source: Tensor, order: Order, element: Element) -> Tensor:
    """A copy in another memory order, and in the type that sums are kept in."""

    def widen(at: Iteration) -> State:
        return [convert(at.inputs[0], element, element.widened)]

    return tabulate(source.shape, order, [element.widened], widen, [Input(source)])[0]


def _regrouped(source: Tensor, shape: Shape) -> Tensor:
    """Like `reshaped` for a static shape, in ops that IREE evaluates at compile time."""
    scalar, loops = source.value.type.element_type, range(len(source.shape))
    flat = tensor.collapse_shape(tensor_type([product(shape)], scalar), source.value, [[*loops]])
    kind = tensor_type(shape, scalar)
    return Tensor.of(tensor.expand_shape(kind, flat, [[*row_major(shape)]], [], shape))
