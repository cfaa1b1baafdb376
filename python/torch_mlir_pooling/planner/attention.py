"""The kernel for attention.

A thread packs a head's keys and values once. It then takes a block of queries at a time through
their scores, the softmax and the values, so that the scores are never stored whole.
"""

import itertools
from dataclasses import dataclass

from ..ops.attention import Attention
from ..ops.elements import Element
from ..ops.sizes import Shape, Size, ceil_div, maximum, minimum
from .convolution.products import Products
from .convolution.tiles import Tile, fitting_tiles, step_cost
from .dispatch import Kernel
from .targets.attention_tuning import AttentionTuning
from .targets.target import Target

# The floats of a cache line.
_LINE = 16


def _pitch(count: Size, multiple: int) -> Size:
    """An odd number of cache lines, so that the rows spread over all the cache's sets."""
    lines = ceil_div(ceil_div(count, multiple) * multiple, _LINE)
    return (lines // 2 * 2 + 1) * _LINE


@dataclass(frozen=True)
class AttentionPlan(Kernel):
    """A unit of work is one block of one head's queries."""

    name = "attention"

    attention: Attention
    score_tile: Tile
    value_tile: Tile
    tuning: AttentionTuning

    @property
    def reason(self) -> str:
        skips = ", and skips those that its causal mask hides" * self.attention.is_causal
        return f"it holds the scores of {self.tuning.block_rows} queries at a time{skips}"

    @property
    def operands(self) -> tuple[Element, ...]:
        found = self.attention
        return tuple(s.element for s in (found.queries, found.keys, found.values, *found.masks))

    @property
    def results(self) -> tuple[Element, ...]:
        return (self.attention.result_element,)

    @property
    def keys(self) -> Size:
        return self.attention.keys.view.shape[1]

    def keys_seen(self, rows: Size) -> Size:
        """By so many of the first queries."""
        return minimum(self.keys, rows) if self.attention.is_causal else self.keys

    @property
    def depth(self) -> Size:
        return self.attention.keys.view.shape[2]

    @property
    def features(self) -> Size:
        return self.attention.values.view.shape[2]

    @property
    def score_pitch(self) -> Size:
        """With room for whole vectors of padding after any key."""
        return _pitch(self.keys + 2 * self.score_tile.lanes, self.score_tile.block)

    @property
    def value_pitch(self) -> Size:
        return _pitch(self.features, self.value_tile.block)

    @property
    def scratch_offsets(self) -> Shape:
        """In floats: where the keys, values, queries, scores, sums and factors start, and end."""
        rows = self.tuning.block_rows
        sizes = (
            self.score_pitch * self.depth,
            self.keys * self.value_pitch,
            _pitch(rows * self.depth, 1),
            rows * self.score_pitch,
            rows * self.value_pitch,
            _pitch(rows, 1),
        )
        return (0, *itertools.accumulate(sizes))

    @property
    def scratch_bytes(self) -> Size:
        return 4 * self.scratch_offsets[-1]

    @property
    def blocks(self) -> Size:
        return ceil_div(self.attention.source_shape[1], self.tuning.block_rows)

    @property
    def units(self) -> Size:
        return self.attention.source_shape[0] * self.blocks

    @property
    def useful_shares(self) -> Size:
        heads, rows, _ = self.attention.source_shape
        work = heads * rows * self.keys * (self.depth + self.features)
        packings = maximum(heads * ceil_div(rows, self.tuning.rows_per_packing), 2)
        return maximum(minimum(minimum(packings, self.units), work // self.tuning.share_work), 1)


def plan_attention(attention: Attention, target: Target) -> AttentionPlan:
    tuning = target.attention

    def tile_for(size: Size) -> Tile:
        width = size if isinstance(size, int) else tuning.typical_keys
        tiles = fitting_tiles(width, Products(Element.F32, Element.F32), target)
        return min(
            (tile for tile in tiles if tuning.block_rows % tile.positions == 0),
            key=lambda t: -(-width // t.block) * step_cost(t, target.convolution) / t.positions,
        )

    sizes = attention.keys.view.shape[1], attention.values.view.shape[2]
    return AttentionPlan(attention, tile_for(sizes[0]), tile_for(sizes[1]), tuning)
