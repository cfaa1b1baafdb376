"""Ops that only move elements, of which torch-mlir gets a case wrong or lacks one."""

import itertools

import numpy as np

from ...sampling import BORDERS
from ..expansion import Expansion, Rule, Tensor
from ..symbols import quotient


def _depth_to_space(new: Expansion) -> Tensor:
    """torch-mlir takes a dynamic size for -1."""
    x, block = new.input(0), new.attributes["blocksize"]
    if x.rank != 4 or block < 1:
        new.refuse(f"the rank is {x.rank} and blocksize {block}")
    batch, depth, height, width = x.sizes
    channels = quotient(depth, block**2)
    if new.attributes.get("mode", "DCR") == "DCR":
        parts, order = (block, block, channels), [0, 3, 4, 1, 5, 2]
    else:
        parts, order = (channels, block, block), [0, 1, 4, 2, 5, 3]
    moved = x.reshaped(batch, *parts, height, width).then("Transpose", perm=order)
    return moved.reshaped(batch, channels, height * block, width * block)


def _split(new: Expansion) -> list[Tensor] | None:
    """As slices, whose sizes have formulas. torch-mlir lacks lengths that are not constant."""
    x, given, count = new.input(0), new.optional(1), len(new.results)
    axis = x.axis(new.attributes.get("axis", 0))
    if all(part.is_ranked and isinstance(part.shape[axis], int) for part in (x, *new.results)):
        return None
    if given:
        ends = list(itertools.accumulate(given[number] for number in range(count)))
        x = x.required(ends[-1].equals(x.size(axis)), "its lengths do not add up to the axis's")
    else:
        ends = [(x.size(axis) + (count - 1)) / count * (number + 1) for number in range(count)]
    bounds = itertools.pairwise(end.reshaped(1) for end in (new.constant(0), *ends))
    return [x.then("Slice", *pair, np.array([axis])) for pair in bounds]


def _range(new: Expansion) -> Tensor:
    """torch-mlir gives one that ends before its start a negative length."""
    start, limit, step = (new.input(position).reshaped() for position in range(3))
    held = (step > 0).then("Where", limit.clamp_min(start), limit.clamp_max(start))
    return new.respelled(start, held, step)


def _skipped_start(new: Expansion) -> Tensor | None:
    """Where SAME's strides leave input over, ONNX Runtime skips nearly half of it at the start."""
    x, mode = new.input(0), new.attributes.get("auto_pad", "")
    kernel, cropped = new.input(1).shape[2:], x
    if not mode.startswith("SAME") or new.node.doc_string:
        return None
    steps = (new.attributes.get(name, [1] * len(kernel)) for name in ("strides", "dilations"))
    for axis, taps, stride, dilation in zip(range(2, x.rank), kernel, *steps, strict=False):
        if isinstance(taps, int) and stride > (span := (taps - 1) * dilation + 1) + 2:
            spare = (x.size(axis) - 1) % stride + 1 - span
            start = (spare - 1 - (mode == "SAME_LOWER")).clamp_min(0) / 2
            cropped = cropped.then("Slice", start.reshaped(1), np.array([2**62]), np.array([axis]))
    return None if cropped is x else new.respelled(cropped, *new.inputs[1:])


def _reverse_sequences(new: Expansion) -> Tensor:
    """IREE cannot compile torch-mlir's form of it."""
    x, time = new.input(0), new.attributes.get("time_axis", 0)
    lengths = new.input(1).along(x.axis(new.attributes.get("batch_axis", 1)), x.rank)
    steps = x.size(x.axis(time)).positions().along(time, x.rank)
    sources = (lengths - 1 - steps).where(steps < lengths, steps).clamp_max(x.size(time) - 1)
    return x.then("GatherElements", sources.then("Expand", x.then("Shape")), axis=time)


def _slice(new: Expansion) -> Tensor | None:
    """torch-mlir clamps the ends of a backward slice as those of a forward one."""
    x, named, steps = new.input(0), new.optional(3), new.optional(4)
    if steps is None or (steps.contents is not None and (steps.contents > 0).all()):
        return None
    if steps.contents is not None and not steps.contents.all():
        new.refuse("it has a step of 0")
    axes = named.contents if named else np.arange(int(steps.shape[0]))
    if axes is None:
        new.refuse("it may step backwards, along axes that are not constant")
    sliced = x
    for number, axis in enumerate(map(x.axis, axes.tolist())):
        start, end, step = (new.input(n)[number].long() for n in (1, 2, 4))
        length, back = x.size(axis), (step < 0).long()
        start, end = (at + (at < 0).long() * length for at in (start, end))
        start = start.clamp_min(0).clamp_max(length - back)
        end = end.clamp_min(0 - back).clamp_max(length - back)
        sliced = sliced.take(new.add("Range", start, end, step), axis)
    return sliced


def _without_axes(x: Tensor, named: list[int]) -> Tensor | None:
    """torch-mlir keeps a dynamic axis that it is told to drop."""
    axes = set(map(x.axis, named))
    dynamic = [axis for axis in sorted(axes) if not isinstance(x.shape[axis], int)]
    for axis in dynamic:
        x = x.required(x.size(axis).equals(1), f"the size of the axis {axis} is not 1")
    kept = [size for axis, size in enumerate(x.sizes) if axis not in axes]
    return x.reshaped(*kept) if dynamic else None


def _squeeze(new: Expansion) -> Tensor | None:
    """With no axes, the rank depends on the dynamic sizes. Run time checks the one assumed here."""
    x, result = new.input(0), new.result
    dynamic = [axis for axis, size in enumerate(x.shape) if not isinstance(size, int)]
    if given := new.optional(1):
        return None if given.contents is None else _without_axes(x, given.contents.tolist())
    if not dynamic:
        return None
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if result.is_ranked and result.rank == x.rank - len(ones) - len(dynamic):
        return _without_axes(x, ones + dynamic) or x
    if result.is_ranked and result.rank != x.rank - len(ones):
        new.refuse(f"it has no axes, and its types do not say which of {dynamic} it drops")
    for axis in dynamic:
        complaint = f"it has no axes, and would change its rank since the dynamic axis {axis} is 1"
        x = x.required(x.size(axis).equals(1).then("Not"), complaint)
    return new.respelled(x, np.array(ones)) if ones else x


def _pad(new: Expansion) -> Tensor | None:
    """torch-mlir pads by a border only images of a static size, and it hangs on "wrap"."""
    if (mode := new.attributes.get("mode", "constant")) == "constant":
        return None
    x, pads = new.input(0), new.input(1)
    if mode not in BORDERS:
        new.refuse(f"mode is '{mode}', but must be constant, edge, reflect or wrap")
    axes = list(range(x.rank))
    if given := new.optional(3):
        if (named := given.contents) is None:
            new.refuse("its axes are not constant")
        axes = [x.axis(axis) for axis in named.tolist()]
    if pads.shape != [2 * len(axes)] and pads.contents is not None:
        new.refuse(f"pads has the shape {pads.shape}, but must have {2 * len(axes)} entries")
    padded = x
    for first, axis in reversed(list(enumerate(axes))):
        last = first + len(axes)
        if pads.contents is not None and not pads.contents[[first, last]].any():
            continue
        before, after = pads[first], pads[last]
        # A negative pad crops, before the other end is padded.
        kept = x.size(axis) + before.clamp_max(0) + after.clamp_max(0)
        if x.shape[axis] == 0:
            new.refuse(f"the axis {axis} is empty, so there is nothing to pad it with")
        places = (x.size(axis) + before + after).positions() - before.clamp_min(0)
        padded = padded.take(BORDERS[mode](places, kept.clamp_min(1)) - before.clamp_max(0), axis)
    return padded


RULES: dict[str, Rule] = {
    "DepthToSpace": _depth_to_space,
    "Conv": _skipped_start,
    "Pad": _pad,
    "Range": _range,
    "ReverseSequence": _reverse_sequences,
    "Slice": _slice,
    "Split": _split,
    "Squeeze": _squeeze,
}
