"""The kernel for windows of 3 with a stride of 1, which takes a half or a fourth of the multiplies.

Along one or two axes, a position is a *patch* of four results. The source and the weights are
transformed into six *points* for each such axis, and at each point the rest is an ordinary
convolution over the channels and the other axes. Weights are transformed as they are used, a
*chunk* of channels at a time: stored so, they would be four times as large, and deep layers would
wait for memory.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ...ops.axes.sliding import Sliding
from ...ops.convolution import Weights
from ...ops.elements import Element
from ...ops.sizes import Size
from .boxes import BoxedAxis, Phase, even_extents, phased, simplified
from .direct import DirectPlan
from .problem import Problem
from .products import plan_products
from .staged import StagedPlan, may_merge_batch
from .tiles import Tile, fitting_tiles, lanes_for, step_cost
from .transforms import FOR_FLOATS, FOR_INTEGERS, POINTS, RESULTS, TAPS, Transforms
from .winograd_weights import are_spread, channel_gains, sums_fit

# Without this between them, the points of a patch would share a set of the cache.
_SKEW_BYTES = 64


@dataclass(frozen=True)
class PatchedAxis(BoxedAxis):
    @staticmethod
    def of(axis: BoxedAxis) -> "PatchedAxis":
        pad_after = axis.window.pad_after + RESULTS - 1
        window = replace(axis.window, kernel=POINTS, stride=RESULTS, pad_after=pad_after)
        return PatchedAxis(window, axis.outputs, (Phase(0, (0,)),))

    @property
    def spread(self) -> int:
        return RESULTS


@dataclass(frozen=True)
class WinogradPlan(StagedPlan):
    name = "winograd"

    # What the cache holds of transformed weights, and likewise of the sums at the points.
    room_bytes: int
    pays: bool = False

    @classmethod
    def attempt(cls, problem: Problem) -> Self | None:
        convolution, target, weights = problem.convolution, problem.target, problem.weights
        if target.processor is None or convolution.is_transposed or convolution.is_depthwise:
            return None
        axes, batch = list(map(phased, convolution.axes)), convolution.batch
        if isinstance(batch, int) and may_merge_batch(problem):
            axes, batch = [phased(Sliding(batch, kernel=1)), *axes], 1
        axes = simplified(axes)
        windows = [(axis.window.kernel, axis.window.stride, axis.window.dilation) for axis in axes]
        fitting = [n for n, window in enumerate(windows) if window == (TAPS, 1, 1)]
        choices = [*itertools.combinations(fitting[-2:], 2), *itertools.combinations(fitting, 1)]
        lanes = lanes_for(convolution.features, target.processor)
        products = plan_products(convolution, weights, target.processor, lanes, stays_narrow=False)
        if convolution.stored and not products.staged.is_float:
            choices = [c for c in choices if sums_fit(weights, convolution.stored, len(c))]
        if (
            products.centres_weights
            or not choices
            or (products.staged.is_float and not are_spread(weights))
        ):
            return None
        room = target.convolution.transformed_vectors * target.processor.vector_bits // 8
        patched = (
            [PatchedAxis.of(a) if n in chosen else a for n, a in enumerate(axes)]
            for chosen in choices
        )
        tiles = fitting_tiles(convolution.features, products, target)
        fields = ((*cls.fields_of(problem, batch, each, tiles[0]), room) for each in patched)
        unboxed = itertools.starmap(cls, fields)
        best = min((plan._cheapest(tiles) for plan in unboxed), key=lambda plan: plan._cost)
        tuning = target.convolution
        is_cheaper = best._cost < tuning.winograd_share * _direct_cost(problem)
        return replace(best, pays=is_cheaper and best.channels >= tuning.fewest_winograd_channels)

    def _cheapest(self, tiles: Sequence[Tile]) -> Self:
        """With the box and the tile that cost least."""
        by_width = [list(alike) for _, alike in itertools.groupby(tiles, lambda tile: tile.vectors)]
        most = [self.room_bytes // (4 * self.points * alike[0].block) for alike in by_width]
        lengths = [self.tuning.typical(axis.outputs) for axis in self.axes]
        counts = [-(-lengths[n] // axis.spread) for n, axis in enumerate(self.axes)]
        plans = []
        for alike, room in zip(by_width, most, strict=True):
            for extents in _boxes(counts, max(room, 1)):
                area = math.prod(extents)
                tile = min(alike, key=lambda t: -(-area // t.positions) * step_cost(t, self.tuning))
                axes = tuple(replace(a, extent=n) for a, n in zip(self.axes, extents, strict=True))
                plans.append(replace(self, axes=axes, tile=tile))
        return min(plans, key=lambda plan: plan._cost)

    @property
    def reason(self) -> str:
        return f"patches of {'x'.join(str(axis.spread) for axis in self.axes)}; {self.tile}"

    @cached_property
    def patched(self) -> tuple[int, ...]:
        """The numbers of the transformed axes."""
        return tuple(n for n, axis in enumerate(self.axes) if isinstance(axis, PatchedAxis))

    @property
    def transforms(self) -> Transforms:
        return FOR_FLOATS if self.is_guarded else FOR_INTEGERS

    @property
    def is_guarded(self) -> bool:
        """Whether a patch whose values are too uneven is summed directly. Integers are exact."""
        return self.products.staged.is_float

    @property
    def points(self) -> int:
        return int(POINTS ** len(self.patched))

    @property
    def patch_taps(self) -> int:
        return int(TAPS ** len(self.patched))

    @cached_property
    def taps(self) -> tuple[int, ...]:
        """Those that are left at each point."""
        return tuple(axis.most_taps for axis in self.axes)

    @cached_property
    def slot_grid(self) -> tuple[int, ...]:
        """The slots of the transformed source."""
        return tuple(a.extent if a.spread > 1 else a.most_slots for a in self.axes)

    @property
    def point_tile(self) -> Tile:
        """The tile that multiplies transformed values."""
        return replace(self.tile, products=replace(self.products, weights=self.products.staged))

    @property
    def words(self) -> int:
        return -(-self.channels // self.products.depth)

    @cached_property
    def chunk_words(self) -> int:
        """Whole vectors of them."""
        lanes = self.tile.lanes
        word_bytes = 4 * self.points * math.prod(self.taps) * self.tile.block
        vectors, most = -(-self.words // lanes), max(self.room_bytes // (word_bytes * lanes), 1)
        return -(-vectors // -(-vectors // most)) * lanes

    @property
    def chunks(self) -> int:
        return -(-self.words // self.chunk_words)

    @property
    def chunk_size(self) -> int:
        """The packed weights of one block's chunk."""
        return math.prod(self.taps) * self.chunk_words * self.patch_taps * self.tile.step_size

    @property
    def point_bytes(self) -> tuple[int, int, int]:
        """From one point to the next: in a chunk's source, in its weights, and in the sums."""
        block = self.tile.block
        words = (
            math.prod(self.slot_grid) * self.chunk_words,
            math.prod(self.taps) * self.chunk_words * block,
            self.box_room * block,
        )
        source, weights, sums = ((-(-4 * n // _SKEW_BYTES) | 1) * _SKEW_BYTES for n in words)
        return source, weights, sums

    @property
    def scratch_parts(self) -> tuple[int, ...]:
        """Then the three of `point_bytes`, each staged slot's size, and each patch's flag."""
        _, *others = super().scratch_parts
        outputs = math.prod(axis.extent * axis.spread for axis in self.axes)
        source, weights, sums = (self.points * size for size in self.point_bytes)
        guard = math.prod(axis.most_slots for axis in self.axes), math.prod(self.slot_grid)
        transformed = source * self.chunks, weights, sums
        return 4 * outputs * self.tile.block, *others, *transformed, *(4 * n for n in guard)

    @cached_property
    def _costs(self) -> tuple[int, int]:
        """Of a unit, and of preparing a box's source."""
        tile, tuning, points = self.tile, self.tuning, self.points
        steps = math.prod(self.taps) * self.words
        area = math.prod(axis.extent for axis in self.axes)
        each_tile = steps * step_cost(tile, tuning) * self.products.cost
        each_tile += self.chunks * (2 * tile.positions * tile.vectors + tuning.tile_overhead)
        unit = points * (self.box_room // tile.positions) * each_tile
        transforms = steps * tuning.weight_point_cost + area * tuning.point_cost
        unit += points * tile.vectors * transforms
        staged = self.staged_bytes // (4 * tile.lanes) * tuning.staged_vector_cost
        staged += math.prod(axis.most_slots for axis in self.axes[:-1]) * tuning.staged_row_cost
        vectors = math.prod(self.slot_grid) * -(-self.words // tile.lanes)
        source = points * vectors * tuning.point_cost
        return int(unit), staged + source

    @cached_property
    def _cost(self) -> float:
        """For one group."""
        (unit, source), typical = self._costs, self.tuning.typical
        boxes = math.prod(-(-typical(a.outputs) // (a.extent * a.spread)) for a in self.axes)
        outgrown = max(self.points * self.chunks * self.point_bytes[0] / self.room_bytes, 1)
        cost = boxes * (self.block_grid[-1] * unit + source) * math.pow(outgrown, 0.02)
        return cost * typical(self.batch)

    @property
    def useful_shares(self) -> Size:
        """With so much scratch a small machine launches few of them, so they can be shorter."""
        unit, source = self._costs
        return self.shares_for(unit, source // 4)

    @property
    def constant_elements(self) -> tuple[Element, ...]:
        return (self.products.weights, *[Element.F32] * self.is_guarded)

    def constants(self, weights: Weights) -> list[NDArray[Any]]:
        """The weights by block, chunk, other tap, word, patch's tap and feature. Then the gains."""
        depth, block, rank = self.products.depth, self.tile.block, len(self.axes)
        kernel = [TAPS if axis.spread > 1 else axis.most_taps for axis in self.axes]
        values = weights.values.reshape(-1, self.channels, *kernel)
        last = range(2 + rank - len(self.patched), 2 + rank)
        values = np.moveaxis(values, [2 + n for n in self.patched], last)
        features = self.features_by_block().reshape(-1, block)
        sides = self.chunks, self.chunk_words, depth, math.prod(self.taps), self.patch_taps
        packed = np.empty((len(features), self.chunks * self.chunk_size), values.dtype)
        padded = np.zeros((block, math.prod(sides[:3]), *values.shape[2:]), values.dtype)
        for into, chosen in zip(packed, features, strict=True):
            padded[:, : self.channels] = values[chosen]
            into[:] = padded.reshape(block, *sides).transpose(1, 4, 2, 5, 0, 3).ravel()
        return [packed.ravel(), *([channel_gains(weights)] if self.is_guarded else ())]


def _boxes(counts: Sequence[int], room: int) -> Iterator[tuple[int, ...]]:
    """Some ways to cut these numbers of positions into even boxes of at most `room`."""
    if not counts:
        yield ()
        return
    *outer, last = counts
    limits = (room, room // 2, 8, 4, 2, 1) if outer else (room, room * 3 // 4)
    for extent in {even_extents(last, max(min(limit, room), 1))[0] for limit in limits}:
        for rest in _boxes(outer, room // extent):
            yield (*rest, extent)


def _direct_cost(problem: Problem) -> float:
    direct, tuning = DirectPlan.attempt(problem), problem.target.convolution
    assert direct is not None
    tile, sizes = direct.tile, (problem.convolution.batch, *problem.convolution.outputs)
    steps = math.prod(map(tuning.typical, sizes)) * math.prod(direct.weight_grid) / tile.positions
    return steps * direct.block_grid[-1] * step_cost(tile, tuning) * direct.products.cost
