"""A description in words, for reports."""

from collections.abc import Iterable, Sequence

from .axes import Indexed, Sliding
from .convolution import Convolution
from .pooling import Pooling
from .sizes import Size


def shape_text(shape: Iterable[Size | None]) -> str:
    return "x".join(map(str, shape))


def window_text(pooling: Pooling) -> str:
    axes = pooling.axes
    if all(axis.covers for axis in axes):
        return "global"
    if pooling.is_fractional:
        return f"fractional, kernel {shape_text(axis.kernel_size for axis in axes)}"
    if axes[0].kind == Indexed.kind:
        return "none: each value goes where its index says"
    sliding = [axis.sliding for axis in axes if axis.sliding]
    if len(sliding) < len(axes):
        return f"adaptive, {shape_text(pooling.outputs)} windows"
    return _sliding_text(sliding)


def convolution_text(convolution: Convolution) -> str:
    groups = f", {convolution.groups} groups" * (convolution.groups > 1)
    return "transposed, " * convolution.is_transposed + _sliding_text(convolution.windows) + groups


def _sliding_text(sliding: Sequence[Sliding]) -> str:
    parts = [
        f"kernel {shape_text(axis.kernel for axis in sliding)}",
        f"stride {shape_text(axis.stride for axis in sliding)}",
    ]
    before, after = [axis.pad_before for axis in sliding], [axis.pad_after for axis in sliding]
    if before != after:
        parts.append(f"pad {shape_text(before)} before and {shape_text(after)} after")
    elif any(pad != 0 for pad in before):
        parts.append(f"pad {shape_text(before)}")
    if any(axis.dilation != 1 for axis in sliding):
        parts.append(f"dilation {shape_text(axis.dilation for axis in sliding)}")
    if any(axis.ceil_mode for axis in sliding):
        parts.append("ceil")
    return ", ".join(parts)


def divisor_text(pooling: Pooling) -> str:
    average = pooling.average
    if average is None:
        return "none"
    if average.divisor is not None:
        return f"fixed at {average.divisor}"
    return "taps, padding included" if average.count_padding else "real taps"
