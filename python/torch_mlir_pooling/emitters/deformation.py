"""The samples of a deformable convolution, as one `linalg.generic`."""

import functools
import itertools
from collections.abc import Sequence

from torch_mlir import ir
from torch_mlir.dialects import arith, math

from ..ops.deformation import DeformedTaps
from ..ops.elements import Element
from ..ops.sizes import Condition, Size, all_of, equal, maximum, minimum, symbol, unflatten
from .arithmetic import constant, convert, is_nan, type_of
from .control import State, choose
from .indexing import as_element, as_size, let
from .linalg.generic import Iteration, table
from .linalg.tensors import Tensor

_IS = arith.CmpFPredicate


def emit_deformed_taps(taps: DeformedTaps, operands: Sequence[Tensor]) -> Tensor:
    source, offsets, *mask = (operand.reader() for operand in operands)
    axes, wide = taps.axes, taps.element.widened

    def widened(value: ir.Value) -> ir.Value:
        return convert(value, taps.element, wide)

    def body(at: Iteration) -> State:
        item, column, *window = at.point
        channel, tap = let(column // taps.taps), let(column % taps.taps)
        slot = let(channel // (taps.channels // taps.offset_groups) * taps.taps + tap)
        steps, neighbours, is_near = unflatten(tap, [axis.kernel for axis in axes]), [], []
        for n, axis in enumerate(axes):
            start = window[n] * axis.stride + steps[n] * axis.dilation - axis.pad_before
            offset = widened(offsets((item, slot * len(axes) + n, *window)))
            near, pair = _neighbours(arith.addf(as_element(start, wide), offset), axis.length, wide)
            neighbours.append(pair)
            is_near.append(near)
        total = zero = constant(0, wide)
        for corner in itertools.product(*neighbours):
            places, weights = zip(*corner, strict=True)
            held = [maximum(minimum(p, a.length - 1), 0) for p, a in zip(places, axes, strict=True)]
            is_inside = all_of(*map(equal, held, places))
            (value,) = choose(is_inside, [widened(source((item, channel, *held)))], [zero])
            total = arith.addf(total, arith.mulf(functools.reduce(arith.mulf, weights), value))
        (total,) = choose(all_of(*is_near), [total], [zero])
        for factor in mask:
            total = arith.mulf(total, widened(factor((item, slot, *window))))
        return [convert(total, wide, taps.element)]

    return table(taps.result_shape, taps.element, body)


def _neighbours(
    place: ir.Value, length: Size, element: Element
) -> tuple[Condition, list[tuple[Size, ir.Value]]]:
    """Whether a place is within 1 of the axis, or NaN, and its neighbours with their weights."""
    is_near = arith.andi(
        arith.cmpf(_IS.UGT, place, constant(-1, element)),
        arith.cmpf(_IS.ULT, place, as_element(length, element)),
    )
    floor, zero = math.floor(place), constant(0, element)
    held = arith.select(is_nan(place), zero, arith.select(is_near, floor, zero))
    below, share = as_size(arith.fptosi(type_of(Element.I32), held)), arith.subf(place, floor)
    return symbol(is_near), [(below, arith.subf(constant(1, element), share)), (below + 1, share)]
