"""Winograd's kernel: transform a box's source, multiply at each point, and transform back."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from torch_mlir import ir
from torch_mlir.dialects import arith

from ...ops.elements import Element
from ...ops.sizes import (
    Condition,
    Shape,
    Size,
    all_of,
    equal,
    flatten,
    minimum,
    product,
    times,
    unflatten,
)
from ...planner.convolution.staged import pitches_of
from ...planner.convolution.transforms import POINTS, RESULTS, TAPS
from ...planner.convolution.winograd import WinogradPlan
from ..arithmetic import constant, convert, lanes_of, type_of
from ..control import State, branch, fold, repeat, update_if
from ..indexing import as_size, let
from ..kernels.convention import Arguments
from ..kernels.finishing import Finisher
from ..kernels.memory import Buffer
from .boxes import (
    Box,
    Scratch,
    Unit,
    each_point,
    each_unit,
    fold_points,
    list_windows,
    offset_of,
    scratch_parts,
)
from .results import CACHE_LINE_BITS, finish, prefetcher
from .staging import stage
from .tiles import RegisterTile
from .transforms import Point, transform
from .uneven_patches import is_uneven, measure_slots


def emit(plan: WinogradPlan, arguments: Arguments, buffers: Sequence[Buffer]) -> None:
    source, weights, *operands, result = buffers
    gains = operands.pop(0) if plan.is_guarded else None
    finisher = Finisher(plan.epilogue, operands, plan.groups * plan.features)
    staged, sums = plan.products.staged, plan.products.sums
    parts = scratch_parts(plan, arguments, staged, staged, sums, Element.F32, Element.I32)
    scratch = Scratch(*parts[:5])

    def work(unit: Unit) -> None:
        block = weights + unit.block * (plan.chunks * plan.chunk_size)
        patches = _Patches(plan, unit.box, block, scratch, *parts[5:])

        def prepare() -> None:
            stage(plan, unit, source, scratch.staged)
            patches.transform_source(gains and gains + plan.first_channel(unit.group))

        branch(unit.is_new_source, prepare)
        prefetch = prefetcher(plan, patches.outputs, unit.first_feature, operands, result)
        repeat(0, plan.chunks, lambda chunk: patches.multiply(chunk, prefetch))
        each_point(unit.box.counts, patches.sum_patch)
        strides = [1] * len(plan.axes)
        finish(plan, patches.outputs, strides, unit.first_feature, scratch.sums, finisher, result)

    each_unit(plan, arguments, work)


@dataclass(frozen=True)
class _Patches:
    """One unit. `weights` are its block's, and the buffers after `scratch` are scratch too."""

    plan: WinogradPlan
    box: Box
    weights: Buffer
    scratch: Scratch
    source_points: Buffer
    weight_points: Buffer
    sum_points: Buffer
    sizes: Buffer
    flags: Buffer

    @property
    def outputs(self) -> Box:
        spreads = [axis.spread for axis in self.plan.axes]
        origin, counts = times(self.box.origin, spreads), times(self.box.counts, spreads)
        return Box(self.box.item, origin, counts)

    def _at_point(self, part: int, point: Size | Point) -> Buffer:
        """In the transformed source (0), weights (1) or sums (2)."""
        buffer = (self.source_points, self.weight_points, self.sum_points)[part]
        number = flatten(point, [POINTS] * len(point)) if isinstance(point, tuple) else point
        return buffer + number * (self.plan.point_bytes[part] * 8 // buffer.element.bits)

    def _within(self, point: Sequence[Size], pitches: Sequence[Size]) -> Size:
        """The offset of a point of a patch."""
        return offset_of(point, [pitches[n] for n in self.plan.patched])

    def _tap_offset(self, tap: Shape, pitches: Sequence[int]) -> Size:
        return offset_of(times(tap, [axis.tap_pitch for axis in self.plan.axes]), pitches)

    def _words_of(self, chunk: Size) -> Size:
        plan = self.plan
        is_full = plan.words % plan.chunk_words == 0
        left = plan.words - chunk * plan.chunk_words
        return plan.chunk_words if is_full else let(minimum(left, plan.chunk_words))

    def transform_source(self, gains: Buffer | None) -> None:
        plan, box, depth = self.plan, self.box, self.plan.products.depth
        lanes, chunk = plan.tile.lanes * depth, plan.chunk_words * depth
        slots = pitches_of(plan.slot_grid, 1)
        pairs = list(zip(plan.axes, slots, strict=True))
        steps = [pitch * chunk * (1 if a.spread > 1 else a.position_pitch) for a, pitch in pairs]
        list_windows(plan, box, self.scratch, steps, row_axis=0)
        if gains:
            measure_slots(plan, box, self.scratch.staged, gains, self.sizes)

        def slot(at: Shape) -> None:
            corner = times(at, [axis.spread for axis in plan.axes])
            first, number = let(offset_of(corner, plan.pitches)), let(offset_of(at, slots))

            def vector(channel: Size) -> None:
                points = self._at_point(0, channel // chunk * plan.points)
                into = replace(self, source_points=points + (number * chunk + channel % chunk))
                source = self.scratch.staged + (first + channel)
                transform(
                    plan.transforms.source,
                    len(plan.patched),
                    source.element,
                    lambda point: (source + self._within(point, plan.pitches)).load(lanes),
                    lambda point, value: into._at_point(0, point).store(value),
                )

            repeat(0, plan.channels, vector, lanes)
            if gains:
                left = [plan.outputs[n] - self.outputs.origin[n] - corner[n] for n in plan.patched]
                flag = is_uneven(plan, self.sizes + first // plan.channels, list(map(let, left)))
                (self.flags + number).store(arith.extui(type_of(Element.I32), flag))

        counts = zip(plan.axes, box.counts, strict=True)
        each_point([n if axis.spread > 1 else let(axis.slots(n)) for axis, n in counts], slot)

    def _transform_weights(self, packed: Buffer) -> None:
        plan, products, size = self.plan, self.plan.products, self.plan.tile.step_size
        lanes, taps = plan.tile.lanes * products.depth, [TAPS] * len(plan.patched)

        def vector(word: Size, start: Size) -> None:
            source = packed + (word * (plan.patch_taps * size) + start)
            into = replace(self, weight_points=self.weight_points + (word * size + start))

            def load(tap: Point) -> ir.Value:
                loaded = (source + flatten(tap, taps) * size).load(lanes)
                return convert(loaded, source.element, products.staged)

            def store(point: Point, value: ir.Value) -> None:
                into._at_point(1, point).store(value)

            transform(plan.transforms.weights, len(taps), products.staged, load, store)

        words = math.prod(plan.taps) * plan.chunk_words
        repeat(0, words, lambda word: repeat(0, size, lambda start: vector(word, start), lanes))

    def multiply(self, chunk: Size, prefetch: Callable[[Size], None]) -> None:
        """Add a chunk's products to the sums at each point."""
        plan, tile, axis = self.plan, self.plan.point_tile, self.plan.axes[0]
        packed, words = self.weights + chunk * plan.chunk_size, self._words_of(chunk)
        self._transform_weights(packed)
        registers, positions = RegisterTile(tile), let(self.box.positions)
        pitches = pitches_of(plan.slot_grid, plan.chunk_words * tile.products.depth)
        line, share = CACHE_LINE_BITS // packed.element.bits, -(-plan.chunk_size // plan.points)

        def point(number: Size) -> None:
            source = self._at_point(0, chunk * plan.points + number)
            weights = self._at_point(1, number)
            sums = self._at_point(2, number)
            # The next chunk's weights arrive while this one's products keep the processor busy.
            ahead = packed + (plan.chunk_size + number * share)
            repeat(0, share, lambda n: (ahead + n).prefetch(), line)

            # Likewise in the last chunk, each of the first points fetches one output of each patch.
            corner = unflatten(number, [RESULTS] * len(plan.patched))
            steps = [product(plan.outputs[n + 1 :]) for n in range(len(plan.axes))]
            output = let(self._within(corner, steps))
            fetches = all_of(equal(chunk, plan.chunks - 1), number < RESULTS ** len(plan.patched))

            def fetch(first: Size) -> None:
                for n in range(tile.positions):
                    prefetch(as_size((self.scratch.places + (first + n)).load()) + output)

            def sum_tile(first: Size) -> None:
                branch(fetches, lambda: fetch(first))
                windows = self.scratch.windows_in(source, first, tile.positions)
                ranges: list[tuple[Size, Size]] = [(0, count) for count in plan.taps]
                if axis.is_padded and plan.taps[0] > 1:
                    ends = self.scratch.row_range(first, tile.positions)
                    rows = [self.box.origin[0] + n for n in ends]
                    ranges[0] = axis.real_taps(rows[0], rows[1], 0, plan.taps[0])

                def tap(at: Shape, state: State) -> State:
                    offset = let(self._tap_offset(at, pitches))
                    word = flatten(at, plan.taps) * plan.chunk_words
                    sources = [window + offset for window in windows]
                    return registers.run(state, sources, weights + word * tile.step_size, words)

                place, zeros = sums + first * tile.block, registers.first_sums()
                initial = update_if(chunk > 0, zeros, lambda: registers.load(place))
                registers.store(fold_points(ranges, initial, tap), place)

            repeat(0, positions, sum_tile, tile.positions)

        repeat(0, plan.points, point)

    def sum_patch(self, at: Shape) -> None:
        """Put the sums of one patch's windows where `finish` takes them."""
        plan, counts = self.plan, self.outputs.counts
        pitches = [let(product(counts[n + 1 :]) * plan.tile.block) for n in range(len(at))]
        into = self.scratch.sums + offset_of(times(at, [a.spread for a in plan.axes]), pitches)
        first = let(flatten(at, self.box.counts) * plan.tile.block)

        def vector(start: Size) -> None:
            sums, target = replace(self, sum_points=self.sum_points + (first + start)), into + start
            transform(
                plan.transforms.results,
                len(plan.patched),
                into.element,
                lambda point: sums._at_point(2, point).load(plan.tile.lanes),
                lambda point, value: (target + self._within(point, pitches)).store(
                    self._without_gain(value)
                ),
            )

        branch(
            self._is_even(at),
            lambda: repeat(0, plan.tile.block, vector, plan.tile.lanes),
            lambda: self._sum_directly(at, into, pitches),
        )

    def _without_gain(self, value: ir.Value) -> ir.Value:
        """The gain's odd factor has an inverse modulo 2^32, and the rest is a shift."""
        gain, lanes = self.plan.transforms.gain ** len(self.plan.patched), lanes_of(value)
        if gain == 1:
            return value
        shift = (gain & -gain).bit_length() - 1
        inverse = constant(pow(gain >> shift, -1, 2**32), Element.I32, lanes)
        return arith.shrsi(arith.muli(value, inverse), constant(shift, Element.I32, lanes))

    def _is_even(self, at: Shape) -> Condition:
        plan, slots = self.plan, pitches_of(self.plan.slot_grid, 1)
        if not plan.is_guarded:
            return True
        steps = [1 if axis.spread > 1 else axis.position_pitch for axis in plan.axes]
        flags = self.flags + offset_of(times(at, steps), slots)

        def join(tap: Shape, state: State) -> State:
            return [arith.ori(state[0], (flags + self._tap_offset(tap, slots)).load())]

        (any_flag,) = fold_points([(0, n) for n in plan.taps], [constant(0, Element.I32)], join)
        return equal(as_size(any_flag), 0)

    def _sum_directly(self, at: Shape, into: Buffer, pitches: Sequence[Size]) -> None:
        """A line of four windows at a time, from the staged source and the weights as they are."""
        plan, rank, last = self.plan, len(self.plan.patched), self.plan.patched[-1]
        registers = RegisterTile(replace(plan.tile, positions=RESULTS))
        corner = [n * axis.position_pitch for n, axis in zip(at, plan.axes, strict=True)]
        source = self.scratch.staged + offset_of(corner, plan.pitches)
        extents = (plan.chunks, *plan.taps, *[TAPS] * rank)

        def line(outer: Shape) -> None:
            def run(point: Shape, state: State) -> State:
                chunk, tap, inner = point[0], point[1:-rank], point[-rank:]
                offset = self._tap_offset(tap, plan.pitches) + chunk * plan.chunk_words
                offset += self._within(inner, plan.pitches)
                first = source + (offset + self._within(outer, plan.pitches))
                grid = plan.chunks, *plan.taps, plan.chunk_words, *[TAPS] * rank
                word = flatten((chunk, *tap, 0, *inner), grid)
                weights = self.weights + word * plan.tile.block
                size = plan.patch_taps * plan.tile.block

                def step(n: Size, sums: State) -> State:
                    sources = [first + (n + k * plan.pitches[last]) for k in range(RESULTS)]
                    return registers.step(sums, sources, weights + n * size)

                return fold(0, self._words_of(chunk), state, step)

            sums = fold_points([(0, n) for n in extents], registers.first_sums(), run)
            registers.store(sums, into + self._within(outer, pitches), pitches[last])

        each_point([RESULTS] * (rank - 1), line)
