"""Channels first, small planes: hold the flat plane in registers, and shuffle along each axis."""

import itertools
from typing import Any

import numpy as np
from torch_mlir import ir
from torch_mlir.dialects import arith

from ...description.elements import Element
from ...description.sizes import Shape, Size, product
from ..arithmetic import convert, type_of
from ..control import State, branch
from ..reducers import Mean, Shares
from .bank import joined, shuffled
from .frame import Frame
from .lanewise import pick, pieces


def emit(frame: Frame) -> None:
    pooling, lanes, inner = frame.pooling, frame.plan.lanes, frame.reducer.inner
    sources: Any = product(pooling.source_shape[1:])
    results: Any = product(pooling.result_shape[1:])
    windows = list(itertools.product(*map(range, pooling.outputs)))  # type: ignore[arg-type]

    def divisors(start: int, element: Element) -> ir.Value:
        known = [pooling.divisor(window) for window in windows[start : start + lanes]]
        values = np.resize(np.array(known, np.int64), lanes)
        table = ir.DenseElementsAttr.get(values, type=type_of(Element.I64, lanes))
        return convert(arith.constant(table.type, table), Element.I64, element)

    def lift(plane: Size, start: int) -> State:
        source = frame.source + (plane * sources + start)
        (values,) = pieces(source.load(min(lanes, sources - start)), lanes)
        if not isinstance(inner, Shares):
            return inner.lift(values, ())
        return inner.divided(values, divisors(start, inner.accumulators[0]))

    def finish(state: State, start: int) -> State:
        if isinstance(inner, Mean):
            return [inner.divide(state[0], divisors(start, inner.divisor_element))]
        return inner.finish(state, ())

    def whole_plane(plane: Size, point: Shape) -> None:
        loaded = [lift(plane, start) for start in range(0, sources, lanes)]
        _, trusted = frame.reducer.verdict(frame.reducer.watching([], joined(loaded)))

        def in_registers() -> None:
            bank = shuffled(loaded, frame.plan.steps, inner, lanes)
            for start, state in zip(range(0, results, lanes), bank, strict=True):
                wanted = range(min(lanes, results - start))
                frame.store(plane * results + start, pick(finish(state, start), wanted))

        branch(trusted, in_registers, lambda: frame.redo(plane * results, results))

    frame.each(whole_plane)
