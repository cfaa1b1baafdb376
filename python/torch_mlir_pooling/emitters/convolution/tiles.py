"""A tile of sums in registers. Every kernel that multiplies by a matrix is built on it."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch_mlir import ir
from torch_mlir.dialects import arith, llvm, vector

from ...ops.elements import Element
from ...ops.sizes import Size
from ...planner.convolution.products import Products
from ...planner.convolution.tiles import Tile
from ..arithmetic import add, constant, convert, lanes_of, splat, type_of
from ..control import State, fold
from ..indexing import let
from ..kernels.lanewise import pick
from ..kernels.memory import Buffer, call_intrinsic


@dataclass(frozen=True)
class RegisterTile:
    """Its state has the vectors of one position after those of the one before.

    `header` leads the weights, if their products have one. If it `is_lanewise`, each lane reads a
    source element of its own, and otherwise all share a word.
    """

    tile: Tile
    header: Buffer | None = None
    is_lanewise: bool = False

    def first_sums(self) -> State:
        tile = self.tile
        if self.header and tile.products.padding:
            words = Buffer(self.header.pointer, Element.I32)
            return [(words + start).load(tile.lanes) for start in self._starts] * tile.positions
        return [constant(0, tile.products.sums, tile.lanes)] * (tile.vectors * tile.positions)

    def load(self, first: Buffer, pitch: Size | None = None) -> State:
        """`pitch` leads from one position's sums to the next one's, if there is a gap."""
        return [place.load(self.tile.lanes) for place in self._places(first, pitch)]

    def store(self, sums: State, first: Buffer, pitch: Size | None = None) -> None:
        for place, value in zip(self._places(first, pitch), sums, strict=True):
            place.store(value)

    def run(
        self,
        sums: State,
        sources: Sequence[Buffer],
        weights: Buffer,
        words: Size,
        at_each: Callable[[Size], None] = lambda word: None,
    ) -> State:
        """So many steps, along a row of words for each position and through consecutive weights."""
        depth, size = self.tile.products.depth, self.tile.step_size

        def step(word: Size, state: State) -> State:
            at_each(word)
            offset = let(word * depth)
            return self.step(state, [source + offset for source in sources], weights + word * size)

        return self.unrolling(words, sums, step)

    def step(self, sums: State, sources: Sequence[Buffer], weights: Buffer) -> State:
        """Add the products of each position's word with a block of weights."""
        products, lanes = self.tile.products, self.tile.lanes
        vectors = [self._weights(weights, start) for start in self._starts]
        before, after = iter(sums), []
        for source in sources:
            shared = None if self.is_lanewise else self._word(source)
            for start, weight in zip(self._starts, vectors, strict=True):
                values = (source + start).load(lanes) if shared is None else shared
                after.append(_multiply_add(products, next(before), values, weight))
        return after

    def unrolling(self, count: Size, initial: State, body: Callable[[Size, State], State]) -> State:
        """IREE's LLVM unrolls no loop by itself."""
        if not isinstance(count, int):
            return fold(0, count, initial, body)
        together = count if count <= self.tile.unrolled_steps else math.gcd(count, 2)

        def steps(first: Size, state: State) -> State:
            for number in range(together):
                state = body(first + number, state)
            return state

        return fold(0, count, initial, steps, max(together, 1))

    @property
    def _starts(self) -> range:
        return range(0, self.tile.block, self.tile.lanes)

    def _places(self, first: Buffer, pitch: Size | None) -> list[Buffer]:
        pitch = self.tile.block if pitch is None else pitch
        return [first + (n * pitch + at) for n in range(self.tile.positions) for at in self._starts]

    def _weights(self, block: Buffer, feature: int) -> ir.Value:
        products = self.tile.products
        first, count = feature * products.depth, self.tile.lanes * products.depth
        loaded = (block + first).load(count)
        if products.depth == 4:
            return loaded
        loaded = convert(loaded, products.weights, products.staged)
        if not (self.header and products.centres_weights):
            return loaded
        zero_points = (Buffer(self.header.pointer, products.staged) + first).load(count)
        return (arith.subf if products.staged.is_float else arith.subi)(loaded, zero_points)

    def _word(self, source: Buffer) -> ir.Value:
        """Once for each lane."""
        depth, lanes = self.tile.products.depth, self.tile.lanes
        if depth == 1:
            return splat(source.load(), lanes)
        return pick([source.load(depth)], list(range(depth)) * lanes)[0]


def _multiply_add(
    products: Products, sums: ir.Value, source: ir.Value, weights: ir.Value
) -> ir.Value:
    if products.staged is Element.F32:
        return vector.fma(source, weights, sums)
    if products.instruction and products.staged is Element.I16:
        return arith.addi(sums, call_intrinsic(products.instruction, sums.type, source, weights))
    count = lanes_of(source) or 1
    if products.instruction:
        kind = ir.VectorType.get([count], type_of(products.staged))
        factors = (llvm.bitcast(kind, v) if v.type != kind else v for v in (source, weights))
        return call_intrinsic(products.instruction, sums.type, sums, *factors)
    loaded = products.weights if products.depth == 4 else products.staged
    multiply = arith.mulf if products.sums.is_float else arith.muli
    values = convert(source, products.staged, products.sums)
    terms = multiply(values, convert(weights, loaded, products.sums))
    parts = [pick([terms], range(n, count, products.depth))[0] for n in range(products.depth)]
    return add(sums, functools.reduce(add, parts))
