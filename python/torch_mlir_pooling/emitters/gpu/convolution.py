"""Convolutions: a matrix product through shared memory, or a weighted pool for each channel."""

import functools
import math

from torch_mlir import ir
from torch_mlir.dialects import math as math_ops
from torch_mlir.dialects import vector

from ...ops.axes import Sliding, Transposed
from ...ops.axes.axis import Tap
from ...ops.convolution import Convolution
from ...ops.elements import Element
from ...ops.pooling import most_taps
from ...ops.sizes import Condition, Shape, Size, all_of, flatten, minimum, product, select
from ...planner.gpu.convolution import (
    STEP_TERMS,
    STEP_WORDS,
    ProductPlan,
    WeightedPoolPlan,
    weight_met,
)
from ...planner.gpu.pointwise import LANES, lanes_for
from ..arithmetic import constant, convert, lanes_of, splat, type_of
from ..control import State, branch, choose, fold
from ..epilogue import in_steps
from ..indexing import let
from ..kernels.finishing import Finisher, Place
from .blocks import block_of, gather_block, if_they_exist
from .threads import Thread, barrier, coordinates

# The threads that lie side by side along a tile's features, at most.
_COLUMNS = 16
# The spare word keeps neighbouring rows in different banks of shared memory.
_ROW_WORDS = STEP_WORDS + 1


def _real(convolution: Convolution, loaded: ir.Value, is_real: Condition) -> ir.Value:
    """Loaded source elements as f32, counted from their zero point. Padding gives zeros."""
    value = in_steps(loaded, convolution.source_element, convolution.stored)
    return choose(is_real, [value], [constant(0, Element.F32, lanes_of(loaded))])[0]


def _lane(word: ir.Value, lane: int) -> ir.Value:
    return vector.extract(word, [], [lane])


def emit_weighted_pool(plan: WeightedPoolPlan, thread: Thread) -> None:
    convolution, channels = plan.convolution, plan.convolution.groups
    source, weights, *read_by_steps, result = thread.buffers
    finisher = Finisher(convolution.epilogue, read_by_steps, channels)

    def pool(at: Shape) -> None:
        item, *numbers, channel = at
        starts = range(0, int(most_taps(convolution.axes)) * channels, channels)
        factors = [in_steps((weights + (n + channel)).load(), plan.weights) for n in starts]

        def load(tap: Shape, is_real: Condition) -> ir.Value:
            position = flatten((item, *tap), (convolution.batch, *convolution.lengths))
            return _real(convolution, (source + (position * channels + channel)).load(), is_real)

        def store(values: State, window: Shape) -> None:
            total = constant(0, Element.F32)
            for value, factor in zip(values, factors, strict=True):
                total = math_ops.fma(value, factor, total)
            position = let(flatten((item, *window), (convolution.batch, *convolution.outputs)))
            into = result + (position * channels + channel)
            finisher.store(total, Place(item, position, channel), into)

        blocks = list(map(block_of, convolution.axes, plan.block, numbers))
        for windows, values in gather_block(blocks, load):
            if_they_exist(windows, functools.partial(store, values))

    thread.at_own_point(plan.grid, pool)


def emit_product(plan: ProductPlan, thread: Thread) -> None:
    """Each step puts its words into shared memory, and loads the next step's while it sums."""
    tile = _Tile(plan, thread)
    left = thread.shared("left", plan.rows * _ROW_WORDS, Element.F32)
    right = thread.shared("right", STEP_TERMS * plan.width, Element.F32)
    across = min(plan.width, _COLUMNS)
    down = plan.threads // across
    row, column = coordinates(thread.number, (down, across))
    rows = [let(row + n) for n in range(0, plan.rows, down)]
    columns = [let(column + n) for n in range(0, plan.width, across)]
    count = len(rows) * len(columns)

    def step(number: Size, state: State) -> State:
        sums, fetched = list(state[:count]), iter(state[count:])
        for loaded in tile.loaded_rows:
            left.write(loaded * _ROW_WORDS + tile.loaded_word, next(fetched))
        for word, exists in tile.loaded_weights:
            branch(exists, functools.partial(right.write, word, next(fetched)))
        barrier()
        coming = tile.fetch(minimum(number + 1, plan.steps - 1))
        for word in range(STEP_WORDS):
            terms = range(word * LANES, (word + 1) * LANES)
            weights = [[right.read(at + k * plan.width, LANES) for at in columns] for k in terms]
            for i, at in enumerate(rows):
                values = left.read(at * _ROW_WORDS + word, LANES)
                for lane, factors in enumerate(weights):
                    value = splat(_lane(values, lane), LANES)
                    for n, factor in enumerate(factors, i * len(columns)):
                        sums[n] = vector.fma(value, factor, sums[n])
        barrier()
        return [*sums, *coming]

    zeros = [constant(0, Element.F32, LANES)] * count
    sums = fold(0, plan.steps, [*zeros, *tile.fetch(0)], step)
    for i, at in enumerate(rows):
        tile.store(at, dict(zip(columns, sums[i * len(columns) :], strict=False)))


class _Tile:
    """One thread's share of the loads and stores of its workgroup's tile."""

    def __init__(self, plan: ProductPlan, thread: Thread) -> None:
        self._plan, self._buffers, self._convolution = plan, thread.buffers, plan.convolution
        self._part, top, *of_weights = coordinates(thread.group, plan.grid)
        self._group, phase, self._feature_tile = of_weights
        self._top, self._phase = let(top * plan.rows), coordinates(phase, plan.phases)
        first_step = flatten((*of_weights, self._part), (*plan.grid[2:], plan.parts)) * plan.steps
        self._step_words = STEP_TERMS * plan.width
        self._first_weight = let(first_step * self._step_words)

        at_once = plan.threads // STEP_WORDS
        row, self.loaded_word = coordinates(thread.number, (at_once, STEP_WORDS))
        self.loaded_rows = [let(row + n) for n in range(0, plan.rows, at_once)]
        self._windows = list(map(self._window, self.loaded_rows))
        is_wide = self._step_words >= plan.threads
        self.loaded_weights: list[tuple[Size, Condition]] = [
            (let(thread.number + n), is_wide or thread.number < self._step_words)
            for n in range(0, self._step_words, plan.threads)
        ]

    def _window(self, row: Size) -> Shape:
        """The batch item, and the window within its phase. A spare row repeats the last."""
        shape = self._plan.row_shape
        return coordinates(minimum(self._top + row, product(shape) - 1), shape)

    def fetch(self, step: Size) -> State:
        """The words that this thread loads for a step: those of the source, then the weights."""
        plan, step = self._plan, let(step)
        word = let((self._part * plan.steps + step) * STEP_WORDS + self.loaded_word)
        if lanes_for(self._convolution.channels):
            words = self._gathered(word, LANES)
        else:
            lanes = [self._gathered(word * LANES + lane, None) for lane in range(LANES)]
            kind = type_of(Element.F32, LANES)
            words = [vector.from_elements(kind, list(each)) for each in zip(*lanes, strict=True)]
        for at, exists in self.loaded_weights:
            offset = self._first_weight + step * self._step_words + select(exists, at, 0)
            words.append(convert(self._buffers[1].read(offset, LANES), plan.weights, Element.F32))
        return words

    def _gathered(self, number: Size, lanes: int | None) -> list[ir.Value]:
        """One word of each loaded row, or one element, by its number within the row."""
        plan, convolution, number = self._plan, self._convolution, let(number)
        each = convolution.channels // (lanes or 1)
        *taps, within = coordinates(number, (*plan.taps, each))
        is_full = plan.terms == plan.parts * plan.steps * STEP_TERMS
        is_term = is_full or number < plan.terms // (lanes or 1)
        values = []
        for item, *window in self._windows:
            along = list(map(_tap, convolution.axes, window, self._phase, taps))
            is_real = all_of(is_term, *(tap.real for tap in along))
            point = item, *(tap.position for tap in along), self._group, within
            shape = convolution.batch, *convolution.lengths, convolution.groups, each
            loaded = self._buffers[0].read(select(is_real, flatten(point, shape), 0), lanes)
            values.append(_real(convolution, loaded, is_real))
        return values

    def _place(self, row: Size) -> tuple[Size, Size, Condition]:
        """A row's batch item, its position within the whole result, and whether it exists."""
        plan, convolution, number = self._plan, self._convolution, let(self._top + row)
        exists = [number < product(plan.row_shape)]
        if math.prod(plan.phases) == 1:
            return number // product(convolution.outputs), number, exists[0]
        item, *point = self._window(row)
        for n, (axis, phases) in enumerate(zip(convolution.axes, plan.phases, strict=True)):
            point[n] = let(point[n] * phases + self._phase[n])
            exists.append(axis.outputs % phases == 0 or point[n] < axis.outputs)
        position = flatten((item, *point), (convolution.batch, *convolution.outputs))
        return item, position, all_of(*exists)

    def store(self, row: Size, sums: dict[Size, ir.Value]) -> None:
        """Finish the words of one row, which are given by their columns."""
        plan, convolution = self._plan, self._convolution
        item, position, exists = self._place(row)
        position = let(self._part * product((convolution.batch, *convolution.outputs)) + position)
        features, channels = convolution.features, convolution.groups * convolution.features
        epilogue = convolution.epilogue if plan.parts == 1 else ()
        finisher = Finisher(epilogue, self._buffers[2:-1], channels)

        def finish(value: ir.Value, feature: Size) -> None:
            channel = let(self._group * features + feature)
            into = self._buffers[-1] + (position * channels + channel)
            finisher.store(value, Place(item, position, channel), into)

        for column, word in sums.items():
            first = let((self._feature_tile * plan.width + column) * LANES)
            values = [word] if lanes_for(features) else [_lane(word, n) for n in range(LANES)]
            for n, value in enumerate(values[:features]):
                is_feature = features % (plan.width * LANES) == 0 or first + n < features
                branch(all_of(exists, is_feature), functools.partial(finish, value, first + n))


def _tap(axis: Sliding | Transposed, window: Size, phase: Size, number: Size) -> Tap:
    """Where a window's tap lies. Unlike `Axis.tap`, it is safe to read only if it is real."""
    if isinstance(axis, Sliding):
        position = let(axis.start(window) + number * axis.dilation)
        front = not axis.leaves_front or position >= 0
        return Tap(position, all_of(front, not axis.leaves_back or position < axis.length))
    forward = axis.forward
    whole, rest = forward.pad_before // forward.stride, forward.pad_before % forward.stride
    weight, has_weight = weight_met(axis, phase, number)
    behind = weight * forward.dilation // forward.stride
    position = let(window + whole + (phase + rest) // forward.stride - behind)
    return Tap(position, all_of(has_weight, position >= 0, position < axis.length))
