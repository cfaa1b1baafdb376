"""The GPU's kernels for convolutions, whose source and result have their channels last."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from ...ops.axes import Axis, Transposed
from ...ops.convolution import Weights
from ...ops.elements import Element
from ...ops.pointwise import Part, Pointwise
from ...ops.sizes import Condition, Shape, Size, all_of, ceil_div, equal, product, provably
from ..convolution.problem import Problem, UnstagedPlan
from ..dispatch import GridKernel
from .blocks import block_counts, choose_block
from .pointwise import LANES, ElementsPlan
from .pools import largest_number

# The words of each row that a step of the product takes, and the terms of a sum that they hold.
STEP_WORDS = 4
STEP_TERMS = STEP_WORDS * LANES


@dataclass(frozen=True)
class ConvolutionKernel(UnstagedPlan, GridKernel):
    @property
    def largest_numbers(self) -> Shape:
        convolution = self.convolution
        shapes = convolution.source_shape, convolution.result_shape
        return (*map(product, shapes), *map(largest_number, convolution.windows))

    def constants(self, weights: Weights) -> list[NDArray[Any]]:
        centres = weights.zero_points[(..., *[None] * (weights.values.ndim - 2))].astype(np.int16)
        return [self.packed(weights.values - centres if centres.any() else weights.values)]

    @abstractmethod
    def packed(self, values: NDArray[Any]) -> NDArray[Any]:
        """The flat weights, from those by group, feature, channel and tap."""


@dataclass(frozen=True)
class WeightedPoolPlan(ConvolutionKernel):
    """A thread owns one channel of a block of windows, as in `ColumnsPlan`."""

    name = "depthwise"
    reason = "each channel is a weighted pool"

    block: tuple[int, ...]
    pays: bool = True

    @classmethod
    def attempt(cls, problem: Problem) -> Self | None:
        convolution, tuning = problem.convolution, problem.target.grid
        if not (tuning and convolution.is_depthwise) or convolution.is_transposed:
            return None
        axes, columns = convolution.axes, convolution.batch * convolution.groups
        usual = choose_block(axes, columns, tuning)
        block = usual or choose_block(axes, columns, replace(tuning, fewest_threads=0))
        weights = _centred(problem.weights)
        return None if block is None else cls(convolution, weights, block, pays=usual is not None)

    @property
    def grid(self) -> Shape:
        convolution = self.convolution
        return convolution.batch, *block_counts(convolution.axes, self.block), convolution.groups

    @property
    def useful_shares(self) -> Size:
        return ceil_div(product(self.grid), self.threads)

    def packed(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.reshape(len(values), -1).T.ravel()


@dataclass(frozen=True)
class ProductPlan(ConvolutionKernel):
    """A matrix product whose left rows, one for each window, are gathered as they are loaded.

    A workgroup sums a tile of `rows` by `width` words of features. A sum has a term for each tap
    and channel. With several `parts`, each sums a share of them into a result of its own.

    A transposed convolution is a product for each *phase*, which is a result's place within a
    stride, since the results of one phase meet the same few weights.
    """

    name = "direct"
    reason = "a matrix product in float32, whose rows are gathered as they are loaded"
    # A second copy with 64-bit counters would take registers from the first.
    may_widen = False

    rows: int
    width: int
    parts: int = 1

    @classmethod
    def attempt(cls, problem: Problem) -> Self | None:
        if (tuning := problem.target.grid) is None:
            return None
        # A wide tile loads less for each product, so it is worth some features that do not exist.
        words = -(-problem.convolution.features // LANES)
        width = min((32, 16, 8, 4, 2, 1), key=lambda width: -(-words // width) * (width + 4))
        rows = 128 if width >= 16 else 256
        plan = cls(problem.convolution, _centred(problem.weights), rows, width)
        fewest = max(plan.threads // STEP_WORDS, plan.threads // width)
        while plan.rows > fewest and provably(product(plan.row_shape) <= plan.rows // 2):
            plan = replace(plan, rows=plan.rows // 2)
        if not isinstance(tiles := plan.useful_shares, int):
            return plan
        parts = max(min(wanted // tiles, plan.steps // least) for wanted, least in tuning.splits)
        # Rounding the steps of a part up may leave fewer parts.
        return replace(plan, parts=-(-plan.steps // -(-plan.steps // max(parts, 1))))

    @property
    def finishing(self) -> ElementsPlan | None:
        given = self.convolution
        sums = (Part(given.groups * given.features, Element.F32),)
        pointwise = Pointwise(given.batch, given.outputs, sums, given.epilogue)
        return ElementsPlan(pointwise, addends=self.parts) if self.parts > 1 else None

    @property
    def operands(self) -> tuple[Element, ...]:
        return super().operands[: None if self.parts == 1 else 2]

    @property
    def results(self) -> tuple[Element, ...]:
        return super().results if self.parts == 1 else (Element.F32,)

    @property
    def phases(self) -> tuple[int, ...]:
        return _numbers(_phases(axis) for axis in self.convolution.axes)

    @property
    def taps(self) -> tuple[int, ...]:
        """Those of one phase, along each axis."""
        pairs = zip(self.convolution.axes, self.convolution.kernel, strict=True)
        return _numbers(ceil_div(taps, _pitch(axis)) for axis, taps in pairs)

    @property
    def terms(self) -> int:
        return math.prod(self.taps) * self.convolution.channels

    @property
    def steps(self) -> int:
        """Those of one part."""
        return -(-self.terms // (STEP_TERMS * self.parts))

    @property
    def row_shape(self) -> Shape:
        return self.convolution.batch, *block_counts(self.convolution.axes, self.phases)

    @property
    def feature_tiles(self) -> int:
        return -(-self.convolution.features // (self.width * LANES))

    @property
    def grid(self) -> Shape:
        """Workgroups that read the same rows come one after another."""
        tiles = ceil_div(product(self.row_shape), self.rows)
        sides = self.convolution.groups, math.prod(self.phases), self.feature_tiles
        return self.parts, tiles, *sides

    @property
    def useful_shares(self) -> Size:
        return product(self.grid)

    @property
    def largest_numbers(self) -> Shape:
        weights = product(self.grid[2:]) * self.parts * self.steps * STEP_TERMS * self.width
        sums = self.parts * product(self.convolution.result_shape)
        return *super().largest_numbers, weights, sums

    def packed(self, values: NDArray[Any]) -> NDArray[Any]:
        """By group, phase, tile of features, term and feature. Zeros fill up what is left."""
        groups, features = values.shape[:2]
        tile, terms = self.width * LANES, self.parts * self.steps * STEP_TERMS
        shape = groups, math.prod(self.phases), self.feature_tiles * tile, terms
        room = np.zeros(shape, values.dtype)
        for number, phase in enumerate(itertools.product(*map(range, self.phases))):
            met = np.moveaxis(self._of_phase(values, phase), 2, -1)
            room[:, number, :features, : self.terms] = met.reshape(groups, features, -1)
        return room.reshape(-1, tile, terms).swapaxes(1, 2).ravel()

    def _of_phase(self, values: NDArray[Any], phase: tuple[int, ...]) -> NDArray[Any]:
        """The kernel masks a tap that meets no weight, so any weight may stand in for it."""
        for number, (axis, at) in enumerate(zip(self.convolution.axes, phase, strict=True)):
            if isinstance(axis, Transposed):
                met = [weight_met(axis, at, tap)[0] for tap in range(self.taps[number])]
                values = values.take(np.array(met), 3 + number, mode="clip")
        return values


def weight_met(axis: Transposed, phase: Size, tap: Size) -> tuple[Size, Condition]:
    """The number of the weight that a tap of this phase meets, and whether there is one.

    Its distance from the window's start must leave the same remainder by the stride as the result's
    does. That holds for every `_pitch`th weight, or for none.
    """
    window, pitch = axis.forward, _pitch(axis)
    stride, dilation = _numbers((window.stride, window.dilation))
    common, rest = stride // pitch, (phase + window.pad_before % stride) % stride
    number = rest // common * pow(dilation // common, -1, pitch) % pitch + tap * pitch
    return number, all_of(equal(rest % common, 0), number < window.kernel)


def _pitch(axis: Axis) -> int:
    if not isinstance(axis, Transposed):
        return 1
    stride, dilation = _numbers((axis.forward.stride, axis.forward.dilation))
    return stride // math.gcd(stride, dilation)


def _phases(axis: Axis) -> Size:
    return axis.forward.stride if isinstance(axis, Transposed) else 1


def _numbers(sizes: Iterable[Size | None]) -> tuple[int, ...]:
    """Kernels and strides are known, since the weights are."""
    return cast(tuple[int, ...], tuple(sizes))


def _centred(weights: Weights) -> Element:
    """The narrowest type that holds the weights less their zero points."""
    return Element.I16 if weights.zero_points.any() else weights.element
