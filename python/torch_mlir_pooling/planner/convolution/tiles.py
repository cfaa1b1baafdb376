"""The tile of sums that a kernel holds in registers."""

from dataclasses import dataclass

from ..kernels.plan import power_of_two_from
from ..targets.convolution_tuning import ConvolutionTuning
from ..targets.processors import Processor
from ..targets.target import Target
from .products import Products

_NARROWEST_VECTOR = 4
# A block that is no multiple of this writes parts of cache lines.
_LINE_SUMS = 16


@dataclass(frozen=True)
class Tile:
    """`vectors` of `lanes` sums for each of so many positions, and how they are added to."""

    positions: int
    vectors: int
    lanes: int
    products: Products
    # A loop of up to so many steps is straight code.
    unrolled_steps: int

    @property
    def block(self) -> int:
        """The features that it spans."""
        return self.vectors * self.lanes

    @property
    def step_size(self) -> int:
        """The weights that one step reads."""
        return self.block * self.products.depth

    def __str__(self) -> str:
        return f"{self.products}, in tiles of {self.positions}x{self.block}"


def lanes_for(features: int, processor: Processor) -> int:
    return min(processor.vector_bits // 32, max(power_of_two_from(features), _NARROWEST_VECTOR))


def fitting_tiles(features: int, products: Products, target: Target) -> list[Tile]:
    assert target.processor
    tuning, registers = target.convolution, target.processor.registers - products.spare_registers
    lanes = lanes_for(features, target.processor)
    return [
        Tile(positions, vectors, lanes, products, tuning.unrolled_steps)
        for vectors in range(1, tuning.tile_vectors + 1)
        for positions in range(1, min(registers // vectors - 1, tuning.tile_positions) + 1)
    ]


def step_cost(tile: Tile, tuning: ConvolutionTuning) -> float:
    sums, loads = tile.positions * tile.vectors, tile.positions + tile.vectors
    return max(sums, tuning.busy_sums) + loads / 4


def cheapest_tile(features: int, positions: int, products: Products, target: Target) -> Tile:
    def cost(tile: Tile) -> float:
        count = -(-features // tile.block) * -(-positions // tile.positions)
        splits_lines = tile.block < features and tile.block % _LINE_SUMS != 0
        return count * step_cost(tile, target.convolution) * (1 + splits_lines / 16)

    return min(fitting_tiles(features, products, target), key=cost)
