"""What the CPU's kernels for convolution have in common.

Each stages the source of a box of results. Then, for one *block* of features at a time, it works
out the box's sums and takes them through the epilogue. A *unit* of work is one block of one box.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ops.elements import Element
from ...ops.epilogue import Epilogue, Spread, elements_read, operands_of
from ...ops.sizes import Shape, Size, maximum, minimum, product
from ..targets.convolution_tuning import ConvolutionTuning
from .boxes import BoxedAxis
from .problem import ConvolutionPlan, Problem
from .products import Products
from .tiles import Tile

_ALIGNMENT = 64


@dataclass(frozen=True)
class StagedPlan(ConvolutionPlan):
    """Blocks count by group, phase and feature. A group's last may go back over finished ones."""

    batch: Size
    groups: int
    channels: int
    features: int
    axes: tuple[BoxedAxis, ...]
    source: Element
    result: Element
    source_is_channels_last: bool
    result_is_channels_last: bool
    epilogue: Epilogue
    tile: Tile
    tuning: ConvolutionTuning

    @staticmethod
    def fields_of(
        problem: Problem, batch: Size, axes: Sequence[BoxedAxis], tile: Tile
    ) -> tuple[Any, ...]:
        given = problem.convolution
        return (
            *(batch, given.groups, given.channels, given.features, tuple(axes)),
            *(given.source_element, given.result_element),
            *(problem.source_is_channels_last, problem.result_is_channels_last),
            *(given.epilogue, tile, problem.target.convolution),
        )

    @property
    def products(self) -> Products:
        return self.tile.products

    @property
    def reason(self) -> str:
        return str(self.tile)

    @property
    def constant_elements(self) -> tuple[Element, ...]:
        return (self.products.weights,)

    @property
    def operands(self) -> tuple[Element, ...]:
        return (self.source, *self.constant_elements, *elements_read(self.epilogue))

    @property
    def results(self) -> tuple[Element, ...]:
        return (self.result,)

    @property
    def outputs(self) -> Shape:
        return tuple(axis.outputs for axis in self.axes)

    @property
    def width(self) -> int:
        """The features that a block really has."""
        return min(self.tile.block, self.features)

    @property
    def block_grid(self) -> tuple[int, ...]:
        """The extents of a block's coordinates: its group, its phase on each axis, its features."""
        phases = (len(axis.phases) for axis in self.axes)
        return (self.groups, *phases, -(-self.features // self.width))

    def first_channel(self, group: Size) -> Size:
        return group * self.channels

    def first_feature(self, group: Size, block: Size) -> Size:
        return group * self.features + minimum(block * self.width, self.features - self.width)

    def features_by_block(self) -> NDArray[Any]:
        """By group, block and lane. A block that is wider than the features repeats the last."""
        groups, *_, blocks = self.block_grid
        firsts = [[self.first_feature(group, n) for n in range(blocks)] for group in range(groups)]
        lanes = np.arange(self.tile.block).clip(max=self.width - 1)
        return np.asarray(np.add.outer(np.array(firsts), lanes))

    @property
    def staged_channels(self) -> int:
        return self.channels

    @property
    def pitches(self) -> tuple[int, ...]:
        """For each axis, the staged elements from one slot to the next."""
        return pitches_of([axis.most_slots for axis in self.axes], self.staged_channels)

    @property
    def staged_bytes(self) -> int:
        """What follows the last slot may be read too, to fill up a word or a vector."""
        elements = self.axes[0].most_slots * self.pitches[0]
        return elements * self.products.staged.bits // 8 + 4 * self.tile.block

    @property
    def box_room(self) -> int:
        """The positions of a box, in whole tiles."""
        positions = math.prod(axis.extent for axis in self.axes)
        return positions + -positions % self.tile.positions

    @property
    def scratch_parts(self) -> tuple[int, ...]:
        """The bytes of the sums, of three tables by position, and of the staged source."""
        room = self.box_room
        return 4 * room * self.tile.block, 8 * room, 4 * room, 8 * room, self.staged_bytes

    @property
    def scratch_offsets(self) -> list[int]:
        return [0, *itertools.accumulate(size + -size % _ALIGNMENT for size in self.scratch_parts)]

    @property
    def scratch_bytes(self) -> int:
        return self.scratch_offsets[-1]

    @property
    def units(self) -> Size:
        return self.batch * product(axis.boxes for axis in self.axes) * math.prod(self.block_grid)

    def shares_for(self, unit_cost: int, staging_cost: int) -> Size:
        """A power of two if the sizes are known, so that threads get as many each."""
        tuning, work = self.tuning, self.units * unit_cost
        # A share that starts in the middle of a box stages it once more.
        blocks = math.prod(self.block_grid[1:])
        sources = self.units // blocks
        affordable = maximum(work // max(tuning.share_stagings * staging_cost, 1), sources // 3)
        affordable = maximum(affordable, 2) if blocks > 1 else sources
        shares = minimum(work // tuning.share_cost, affordable)
        shares = maximum(minimum(shares, self.units), 1)
        return 1 << (shares.bit_length() - 1) if isinstance(shares, int) else shares


def pitches_of(extents: Sequence[int], innermost: int) -> tuple[int, ...]:
    return tuple(math.prod(extents[n + 1 :]) * innermost for n in range(len(extents)))


def may_merge_batch(problem: Problem) -> bool:
    """Whether the batch can be taken for one more axis."""
    spreads = {operand.spread for operand in operands_of(problem.convolution.epilogue)}
    is_last = problem.source_is_channels_last and problem.result_is_channels_last
    return is_last and Spread.PLANES not in spreads
