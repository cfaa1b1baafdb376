"""The gradient of an average whose windows along the row overlap by at most one tap."""

from ...ops.sizes import Shape, Size, all_of, maximum
from ...planner.kernels.gradient_fill import GradientFillPlan
from ..arithmetic import splat
from ..control import State, branch, fold, repeat
from ..indexing import let
from . import scalar
from .invocation import Invocation, Loads, Windows
from .memory import cover


def emit(plan: GradientFillPlan, call: Invocation) -> None:
    reducer, axis = call.reducer, call.pooling.axes[-1]
    outer = call.pooling.gathering_axes[:-1]

    def fill_row(plane: Size, row: Shape) -> None:
        def store(quotient: State, at: Size, lanes: int | None) -> None:
            call.store([splat(quotient[0], lanes)], Windows(plane, (*row, at)))

        def window(output: Size, previous: State) -> State:
            def read(position: Shape, offset: Size) -> State:
                return reducer.lift((call.source + offset).load(), (*position, output))

            quotient = call.fold(reducer, outer, row, Loads(plane, (output,), 0, None), read)
            first, count = map(let, axis.taps(output))
            cover(count, [call.lanes], lambda at, lanes: store(quotient, first + at, lanes))
            if axis.outputs != 1:
                overlaps = all_of(output > 0, first < sum(axis.taps(maximum(output - 1, 0))))
                branch(overlaps, lambda: store(reducer.combine(previous, quotient), first, None))
            return quotient

        def in_stretches() -> None:
            fold(0, axis.outputs, reducer.identity(), window)

        def one_by_one() -> None:
            repeat(0, axis.length, lambda at: scalar.element(call, plane, (*row, at), 0))

        # With more windows than inputs, more than two windows may hold the same input.
        branch(axis.outputs <= axis.length, in_stretches, one_by_one)

    call.each(fill_row)
