"""The one kernel for convolution.

It stages the source of a box of results. Then, for one *block* of features at a time, it sums a
*tile* of positions in registers, and at last takes the box's sums through the epilogue.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

from ...ops.axes import Sliding
from ...ops.convolution import Convolution, Weights
from ...ops.elements import Element
from ...ops.epilogue import Epilogue, Spread, operands_of
from ...ops.sizes import Size, maximum, minimum, product
from ..kernels.plan import power_of_two_from
from ..targets import convolution_tuning as tuning
from ..targets.processors import Processor
from .boxes import BoxedAxis, Costs, boxed, phased, typical
from .products import Products, plan_products

_ALIGNMENT = 64
_NARROWEST_VECTOR = 4


@dataclass(frozen=True)
class Tile:
    """The sums that are held in registers: `vectors` of `lanes` for each position."""

    positions: int
    vectors: int
    lanes: int

    @property
    def block(self) -> int:
        return self.vectors * self.lanes


@dataclass(frozen=True)
class DirectPlan:
    """A *unit* of work is one block of one box. Blocks count by group, phase and feature.

    A depthwise convolution has a block of channels in place of a group. The last block of a group
    may go back over features that are done.
    """

    name: ClassVar[str] = "direct"
    can_fail: ClassVar[bool] = False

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
    products: Products
    tile: Tile

    @property
    def reason(self) -> str:
        return f"{self.products}, in tiles of {self.tile.positions}x{self.tile.block}"

    @property
    def operands(self) -> tuple[Element, ...]:
        """The source, the packed weights, and what the epilogue reads."""
        read = (operand.element for operand in operands_of(self.epilogue))
        return (self.source, self.products.weights, *read)

    @property
    def results(self) -> tuple[Element, ...]:
        return (self.result,)

    @property
    def is_depthwise(self) -> bool:
        return self.channels == self.features == 1

    @property
    def width(self) -> int:
        """The features that a block really has."""
        return min(self.tile.block, self.groups if self.is_depthwise else self.features)

    @property
    def staged_channels(self) -> int:
        return self.width if self.is_depthwise else self.channels

    @property
    def block_grid(self) -> tuple[int, ...]:
        """The extents of a block's coordinates: its group, its phase on each axis, its features."""
        groups = -(-self.groups // self.width) if self.is_depthwise else self.groups
        phases = (len(axis.phases) for axis in self.axes)
        return (groups, *phases, -(-self.features // self.width))

    def first_channel(self, group: Size) -> Size:
        if self.is_depthwise:
            return minimum(group * self.width, self.groups - self.width)
        return group * self.channels

    def first_feature(self, group: Size, block: Size) -> Size:
        if self.is_depthwise:
            return self.first_channel(group)
        return group * self.features + minimum(block * self.width, self.features - self.width)

    @property
    def pitches(self) -> tuple[int, ...]:
        """For each axis, the staged elements from one slot to the next."""
        slots = [axis.most_slots for axis in self.axes]
        return tuple(math.prod(slots[n + 1 :]) * self.staged_channels for n in range(len(slots)))

    @property
    def merges_row(self) -> bool:
        """Whether a window's taps on the last axis lie together, and so are one run of words."""
        row = self.axes[-1]
        return not self.is_depthwise and row.tap_pitch * row.step == 1

    @property
    def weight_grid(self) -> tuple[int, ...]:
        """The words of one feature's weights, by each axis's tap and then along a run."""
        *outer, row = (axis.most_taps for axis in self.axes)
        runs, taps = (1, row) if self.merges_row else (row, 1)
        return (*outer, runs, -(-taps * self.channels // self.products.depth))

    @property
    def header_size(self) -> int:
        """In elements of the packed weights, as the next is."""
        return self.products.has_header * self.tile.block * 32 // self.products.weights.bits

    @property
    def block_size(self) -> int:
        words = math.prod(self.weight_grid) * self.tile.block
        return self.header_size + words * self.products.depth

    @property
    def pass_axes(self) -> int:
        """Each tap of so many leading axes is a pass over the box, whose weights stay in cache."""
        word_bytes = self.tile.block * self.products.depth * self.products.weights.bits // 8
        fitting = (
            count
            for count in range(len(self.axes))
            if math.prod(self.weight_grid[count:]) * word_bytes <= tuning.PASS_BYTES
        )
        return next(fitting, len(self.axes) - 1)

    @property
    def reads_in_place(self) -> bool:
        """Whether the source already is what staging would make of it."""
        is_pointwise = all(axis.is_identity for axis in self.axes)
        is_one_run = self.groups == 1 and self.axes[-2].extent == 1 and not self.is_depthwise
        is_plain = self.source_is_channels_last and self.source is Element.F32
        return is_pointwise and is_one_run and is_plain

    @property
    def box_room(self) -> int:
        """The positions of a box, in whole tiles."""
        positions = math.prod(axis.extent for axis in self.axes)
        return positions + -positions % self.tile.positions

    @property
    def scratch_offsets(self) -> tuple[int, ...]:
        """Where the sums, the positions' slots, their rows and the staged source start, and end."""
        staged = self.axes[0].most_slots * self.pitches[0] * self.products.staged.bits // 8
        # A run is read in whole words, and a depthwise block in whole vectors.
        staged = 0 if self.reads_in_place else staged + 4 * self.tile.block
        offsets = [0]
        for size in (
            4 * self.box_room * self.tile.block,
            8 * self.box_room,
            4 * self.box_room,
            staged,
        ):
            offsets.append(offsets[-1] + size + -size % _ALIGNMENT)
        return tuple(offsets)

    @property
    def scratch_bytes(self) -> int:
        return self.scratch_offsets[-1]

    @property
    def units(self) -> Size:
        return self.batch * product(axis.boxes for axis in self.axes) * math.prod(self.block_grid)

    @property
    def useful_shares(self) -> Size:
        """A power of two if the sizes are known, so that threads get as many each."""
        tile, staged_bytes = self.tile, self.scratch_bytes - self.scratch_offsets[-2]
        unit = self.box_room * tile.vectors * (math.prod(self.weight_grid) + tuning.FINISHING_COST)
        staging = staged_bytes // (4 * tile.lanes) * tuning.STAGED_VECTOR_COST
        staging *= math.prod(self.block_grid[1:]) > 1
        least = max(tuning.SHARE_COST, tuning.SHARE_STAGINGS * staging)
        shares = maximum(
            self.units * unit // least, minimum(self.units * unit // tuning.SHARE_COST, 2)
        )
        shares = maximum(minimum(shares, self.units), 1)
        return 1 << (shares.bit_length() - 1) if isinstance(shares, int) else shares


def plan_direct(
    convolution: Convolution,
    weights: Weights,
    processor: Processor,
    channels_last: tuple[bool, bool],
) -> DirectPlan:
    """`channels_last` says how the source and the result lie in memory."""
    side = convolution.groups if convolution.is_depthwise else convolution.features
    lanes = min(processor.vector_bits // 32, max(power_of_two_from(side), _NARROWEST_VECTOR))
    products = plan_products(convolution, weights, processor, lanes)
    axes, batch = [phased(axis) for axis in convolution.axes], convolution.batch
    spreads = {operand.spread for operand in operands_of(convolution.epilogue)}
    if (
        all(channels_last)
        and Spread.PLANES not in spreads
        and all(axis.is_identity for axis in axes)
    ):
        axes, batch = [phased(Sliding(batch, kernel=1)), *axes], 1
    axes = _simplified(axes)
    area = min(math.prod(typical(axis.positions) for axis in axes[-2:]), tuning.BOX_POSITIONS)
    tile = _cheapest_tile(side, area, lanes, processor.registers - products.spare_registers)
    channels = min(tile.block, side) if convolution.is_depthwise else convolution.channels
    blocks = 1 if convolution.is_depthwise else -(-side // tile.block)
    words = (
        math.prod(axis.most_taps * len(axis.phases) for axis in axes)
        * convolution.channels
        / products.depth
    )
    slot_bytes = channels * products.staged.bits // 8
    position_cost = blocks * tile.vectors * (words + tuning.FINISHING_COST)
    costs = Costs(
        position_cost,
        slot_bytes / (4 * lanes) * tuning.STAGED_VECTOR_COST,
        tuning.STAGED_ROW_COST * (1 if channels_last[0] else channels),
    )
    return DirectPlan(
        batch,
        convolution.groups,
        convolution.channels,
        convolution.features,
        boxed(axes, tile.positions, slot_bytes, costs),
        convolution.source_element,
        convolution.result_element,
        *channels_last,
        convolution.epilogue,
        products,
        tile,
    )


def _simplified(axes: list[BoxedAxis]) -> list[BoxedAxis]:
    """At least two axes, with neighbours merged where each window is just its own position."""
    merged = [phased(Sliding(1, kernel=1))]
    for axis in axes:
        if all(a.is_identity for a in (merged[-1], axis)):
            axis = phased(replace(axis.window, length=merged.pop().outputs * axis.outputs))
        merged.append(axis)
    merged = [axis for axis in merged if not (axis.is_identity and axis.outputs == 1)]
    return [phased(Sliding(1, kernel=1))] * (2 - len(merged)) + merged


def _cheapest_tile(features: int, area: int, lanes: int, registers: int) -> Tile:
    def cost(tile: Tile) -> float:
        sums, loads = tile.positions * tile.vectors, tile.positions + tile.vectors
        step = max(sums, tuning.BUSY_SUMS) + loads / 4
        return -(-features // tile.block) * -(-area // tile.positions) * step

    tiles = [
        Tile(positions, vectors, lanes)
        for vectors in range(1, tuning.TILE_VECTORS + 1)
        for positions in range(1, min(registers // vectors - 1, tuning.TILE_POSITIONS) + 1)
    ]
    return min(tiles, key=cost)
