"""Which weights Winograd's kernel can take, so that a result still depends on its window alone."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...ops.convolution import Weights
from ...ops.epilogue import Quantized

_MOST_ZEROS = 0.25
_FEWEST_TERMS = 8
_WEAKEST_TAP = 1 / 32
_LARGEST_WEIGHT = 2.0**20
_WEAKEST_CHANNEL = 2.0**-20


def sums_fit(weights: Weights, stored: Quantized, rank: int) -> bool:
    """Whether integer sums are exact. They wrap round, and the gain takes 3 bits on each axis."""
    values = weights.values.reshape(weights.scales.size, -1)
    up, down = (bound(values, 0).sum(1, np.int64) for bound in (np.maximum, np.minimum))
    below = stored.element.lowest - stored.zero_point
    above = stored.element.highest - stored.zero_point
    largest = max((up * above + down * below).max(), -(up * below + down * above).min())
    return bool(largest < 2 ** (31 - 3 * rank))


def are_spread(weights: Weights) -> bool:
    """Whether every window that holds some of a tile's large values has large products too.

    The transforms mix a whole tile, so that is what keeps the error small beside a window's own
    products. Masked, pruned and selecting weights fail, and so do whole numbers, which count.
    """
    if weights.zero_points.any():
        return False
    by_feature = weights.values.reshape(weights.scales.size, weights.values.shape[2], -1)
    is_used, is_whole = by_feature.any((0, 2)), weights.element.is_float
    for part in np.array_split(by_feature, -(-by_feature.size // 2**18)):
        sizes = np.abs(part[part.any((1, 2))].astype(np.float32))
        if not sizes.size:
            continue
        if sizes.max() > _LARGEST_WEIGHT:
            return False
        is_whole = is_whole and bool((sizes == np.floor(sizes)).all())
        sizes /= sizes.max((1, 2), keepdims=True)
        taps, zeros = sizes.sum(1), (sizes[:, is_used] == 0).mean((1, 2))
        terms = taps.sum(1) ** 2 / np.square(sizes).sum((1, 2))
        is_lopsided = taps.min(1) < _WEAKEST_TAP * taps.max(1)
        if (is_lopsided | (zeros > _MOST_ZEROS) | (terms < _FEWEST_TERMS)).any():
            return False
    return not is_whole


def channel_gains(weights: Weights) -> NDArray[np.float32]:
    """By group and channel, how much a value there can matter beside one in the strongest."""
    gains = np.array([functools.reduce(np.maximum, map(_by_channel, g)) for g in weights.values])
    return np.ravel(np.maximum(gains / gains.max(), _WEAKEST_CHANNEL, dtype=np.float32))


def _by_channel(feature: NDArray[Any]) -> Any:
    return np.abs(feature.astype(np.float32)).reshape(len(feature), -1).max(1)
