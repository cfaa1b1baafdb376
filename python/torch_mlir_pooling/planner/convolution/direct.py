"""The kernel that takes any convolution: it sums each window's products as they are."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from ...ops.axes.sliding import Sliding
from ...ops.convolution import Weights
from ...ops.elements import Element
from ...ops.sizes import Size
from .boxes import BoxedAxis, Costs, boxed, phased, simplified
from .problem import Problem
from .products import plan_products
from .staged import StagedPlan, may_merge_batch
from .tiles import cheapest_tile, lanes_for


@dataclass(frozen=True)
class DirectPlan(StagedPlan):
    name = "direct"
    # Whether each lane reads a channel of its own.
    is_lanewise: ClassVar[bool] = False

    @classmethod
    def attempt(cls, problem: Problem) -> Self | None:
        convolution, target = problem.convolution, problem.target
        tuning = target.convolution
        if target.processor is None or convolution.is_depthwise != cls.is_lanewise:
            return None
        axes, batch = list(map(phased, convolution.axes)), convolution.batch
        if may_merge_batch(problem) and all(axis.is_identity for axis in axes):
            axes, batch = [phased(Sliding(batch, kernel=1)), *axes], 1
        axes = simplified(axes)
        side = convolution.groups if cls.is_lanewise else convolution.features
        lanes = lanes_for(side, target.processor)
        products = plan_products(convolution, problem.weights, target.processor, lanes)
        area = math.prod(tuning.typical(axis.positions) for axis in axes[-2:])
        tile = cheapest_tile(side, min(area, tuning.box_positions), products, target)
        unboxed = cls(*cls.fields_of(problem, batch, axes, tile))
        return replace(unboxed, axes=unboxed._boxed_axes())

    def _boxed_axes(self) -> tuple[BoxedAxis, ...]:
        tile, tuning, channels = self.tile, self.tuning, self.staged_channels
        taps = math.prod(axis.most_taps * len(axis.phases) for axis in self.axes)
        words = taps * self.channels / self.products.depth
        slot_bytes = channels * self.products.staged.bits // 8
        costs = Costs(
            self.block_grid[-1] * tile.vectors * (words + tuning.finishing_cost),
            slot_bytes / (4 * tile.lanes) * tuning.staged_vector_cost,
            tuning.staged_row_cost * (1 if self.source_is_channels_last else channels),
        )
        return boxed(self.axes, tile.positions, slot_bytes, costs, tuning)

    @property
    def merges_row(self) -> bool:
        """Whether a window's taps on the last axis lie together, and so are one run of words."""
        return self.axes[-1].tap_pitch * self.axes[-1].step == 1

    @property
    def skips_padding(self) -> bool:
        """Whether the taps that meet only padding are left out."""
        return not self.products.padding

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
        return self.header_size + math.prod(self.weight_grid) * self.tile.step_size

    @property
    def pass_axes(self) -> int:
        """Each tap of so many leading axes is a pass over the box, whose weights stay in cache."""
        word_bytes = self.tile.step_size * self.products.weights.bits // 8
        fitting = (
            count
            for count in range(len(self.axes))
            if math.prod(self.weight_grid[count:]) * word_bytes <= self.tuning.pass_bytes
        )
        return next(fitting, len(self.axes) - 1)

    @property
    def fetched_ahead(self) -> int:
        """How many of the next pass's weights each step asks for, so that all are there by then."""
        all_bytes = math.prod(self.block_grid) * self.block_size * self.products.weights.bits // 8
        tiles = self.box_room // self.tile.positions
        return -(-self.tile.step_size // tiles) if all_bytes > self.tuning.pass_bytes else 0

    @property
    def reads_in_place(self) -> bool:
        """Whether the source already is what staging would make of it."""
        is_pointwise = all(axis.is_identity for axis in self.axes)
        is_one_run = self.groups == 1 and self.axes[-2].extent == 1 and not self.is_lanewise
        is_plain = self.source_is_channels_last and self.source is Element.F32
        return is_pointwise and is_one_run and is_plain

    @property
    def staged_bytes(self) -> int:
        return 0 if self.reads_in_place else super().staged_bytes

    @property
    def useful_shares(self) -> Size:
        steps = math.prod(self.weight_grid) + self.tuning.finishing_cost
        staging = self.staged_bytes // (4 * self.tile.lanes) * self.tuning.staged_vector_cost
        return self.shares_for(self.box_room * self.tile.vectors * steps, staging)

    def constants(self, weights: Weights) -> list[NDArray[Any]]:
        """The weights by block, word and feature."""
        groups, *phases, blocks = self.block_grid
        features, header = self.features_by_block(), self.header_size
        kernel = [1 + max(tap for phase in axis.phases for tap in phase.taps) for axis in self.axes]
        values = np.moveaxis(weights.values.reshape(-1, self.channels, *kernel), 1, -1)
        zero_points = weights.zero_points.reshape(-1)
        result: Any = np.empty((groups, *phases, blocks, self.block_size), values.dtype)
        for phase, block in itertools.product(
            itertools.product(*map(range, phases)), range(blocks)
        ):
            # A block at a time, so that the weights are never there a third time.
            chosen, place = features[:, block].ravel(), result[:, *phase, block]
            words = self._in_words(values[chosen], zero_points[chosen], phase)
            body = words.reshape(groups, self.tile.block, *words.shape[1:]).swapaxes(1, 2)
            place[:, header:] = body.reshape(groups, -1)
            if header:
                words = self._header(words, zero_points[chosen])
                place[:, :header] = words.reshape(groups, -1).view(np.int8)
        return [np.ravel(result)]

    def _in_words(
        self, values: NDArray[Any], zero_points: NDArray[Any], phase: tuple[int, ...]
    ) -> NDArray[Any]:
        """One phase's weights by feature, word and element. What fills up a word means zero."""
        for number, (axis, at) in enumerate(zip(self.axes, phase, strict=True), 1):
            if len(axis.phases) > 1 or axis.phases[0].taps[0]:
                values = values.take(np.array(axis.phases[at].taps, np.intp), number)
        if self.merges_row:
            run = values.shape[-2] * values.shape[-1]
            values = values.reshape(*values.shape[:-2], 1, run)
        *taps, words = self.weight_grid
        room = np.empty((len(values), *taps, words * self.products.depth), values.dtype)
        room.reshape(len(values), -1)[:] = zero_points[:, None]
        room[tuple(map(slice, values.shape))] = values
        return room.reshape(len(values), -1, self.products.depth)

    def _header(self, words: NDArray[Any], zero_points: NDArray[Any]) -> NDArray[Any]:
        products = self.products
        if products.centres_weights:
            return zero_points.astype(products.staged.value)[:, None].repeat(products.depth, 1)
        # The source keeps its zero point, whose products the sums start without.
        return np.asarray(-products.padding * words.sum((1, 2), np.int64)).astype(np.int32)
