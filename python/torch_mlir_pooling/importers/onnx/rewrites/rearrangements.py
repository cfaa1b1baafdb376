"""Ops that only move elements, of which torch-mlir gets a case wrong or lacks one."""

import functools

import numpy as np
from onnx import GraphProto, TensorProto, helper

from ..expansion import Expansion, Rule, Tensor

# The axes of a `Squeeze` that must not be 1 at run time, since the model would drop them too.
_KEPT_AXES = "kept_axes"


def _shaped(x: Tensor, *sizes: Tensor | int) -> Tensor:
    new, first = x.new, np.array([0])
    vectors = [np.array([s]) if isinstance(s, int) else s.then("Unsqueeze", first) for s in sizes]
    return x.then("Reshape", new.add("Concat", *vectors, axis=0), allowzero=1)


def _sizes_of_image(new: Expansion) -> list[Tensor]:
    x = new.input(0)
    if x.rank != 4 or new.attributes["blocksize"] < 1:
        new.refuse(f"the rank is {x.rank} and blocksize {new.attributes['blocksize']}")
    return [x.size(axis) for axis in range(4)]


def _depth_to_space(new: Expansion) -> Tensor:
    """torch-mlir takes a dynamic size for -1 in this and in its inverse."""
    (batch, depth, height, width), block = _sizes_of_image(new), new.attributes["blocksize"]
    channels = depth / block**2
    if new.attributes.get("mode", "DCR") == "DCR":
        parts, order = (block, block, channels), [0, 3, 4, 1, 5, 2]
    else:
        parts, order = (channels, block, block), [0, 1, 4, 2, 5, 3]
    moved = _shaped(new.input(0), batch, *parts, height, width).then("Transpose", perm=order)
    return _shaped(moved, batch, channels, height * block, width * block)


def _space_to_depth(new: Expansion) -> Tensor:
    (batch, channels, height, width), block = _sizes_of_image(new), new.attributes["blocksize"]
    rows, columns = height / block, width / block
    order = [0, 3, 5, 1, 2, 4] if new.attributes.get("mode", "DCR") == "DCR" else [0, 1, 3, 5, 2, 4]
    blocks = _shaped(new.input(0), batch, channels, rows, block, columns, block)
    return _shaped(blocks.then("Transpose", perm=order), batch, channels * block**2, rows, columns)


def _empty_reshape(new: Expansion) -> Tensor | None:
    """torch-mlir divides by the size of 0."""
    shape = new.result.shape
    if 0 not in shape or not all(isinstance(size, int) for size in shape):
        return None
    return new.constant(np.zeros(tuple(map(int, shape)), new.result.dtype))


def _constant_split(new: Expansion) -> Tensor | None:
    """The optimizer folds no node that has several results."""
    whole, parts = new.input(0), [Tensor(new, name) for name in new.node.output]
    if (contents := whole.contents) is None or not all(part.is_ranked for part in parts):
        return None
    axis = whole.axis(new.attributes.get("axis", 0))
    lengths = [part.shape[axis] for part in parts]
    if not all(isinstance(length, int) for length in lengths):
        return None
    for part, piece in zip(parts, np.split(contents, np.cumsum(lengths)[:-1], axis), strict=True):
        new.constant(piece)
        new.nodes[-1].output[0] = part.name
    return new.result


def _reverse_sequences(new: Expansion) -> Tensor:
    """IREE cannot compile torch-mlir's form of it."""
    x, time = new.input(0), new.attributes.get("time_axis", 0)
    lengths = new.input(1).along(x.axis(new.attributes.get("batch_axis", 1)), x.rank)
    steps = x.size(x.axis(time)).positions().along(time, x.rank)
    sources = (steps < lengths).then("Where", lengths - 1 - steps, steps).at_most(x.size(time) - 1)
    return x.then("GatherElements", sources.then("Expand", x.then("Shape")), axis=time)


def _first_index_of_planes(new: Expansion) -> Tensor | None:
    """PyTorch's exporter broadcasts this slice of a max's indices, so its sizes must be static."""
    x = new.input(0)
    bounds = [given.contents if given else None for given in map(new.optional, range(1, 4))]
    starts, ends, axes = (None if each is None else each.tolist() for each in bounds)
    spatial = list(range(2, x.rank))
    is_pooled = x.producer is not None and x.producer.node.op_type == "MaxPool"
    is_first = (starts, ends, axes) == ([0] * len(spatial), [1] * len(spatial), spatial)
    if not (is_pooled and is_first and new.optional(4) is None):
        return None
    return functools.reduce(lambda rest, axis: rest.take(np.array([0]), axis), spatial, x)


def _slice(new: Expansion) -> Tensor | None:
    """torch-mlir clamps the ends of a backward slice as those of a forward one."""
    x, named, steps = new.input(0), new.optional(3), new.optional(4)
    if first := _first_index_of_planes(new):
        return first
    if steps is None or (steps.contents is not None and (steps.contents > 0).all()):
        return None
    if steps.contents is not None and not steps.contents.all():
        new.refuse("it has a step of 0")
    axes = named.contents if named else np.arange(int(steps.shape[0]))
    if axes is None:
        new.refuse("it may step backwards, along axes that are not constant")
    sliced = x
    for number, axis in enumerate(map(x.axis, axes.tolist())):
        start, end, step = (new.input(n)[number].cast(TensorProto.INT64) for n in (1, 2, 4))
        length, back = x.size(axis), (step < 0).cast(TensorProto.INT64)
        start, end = (at + (at < 0).cast(TensorProto.INT64) * length for at in (start, end))
        start = start.at_least(0).at_most(length - back)
        end = end.at_least(0 - back).at_most(length - back)
        sliced = sliced.take(new.add("Range", start, end, step), axis)
    return sliced


def _squeeze(new: Expansion) -> Tensor | None:
    """With no axes, the rank depends on the dynamic sizes. Run time checks the one assumed here."""
    x, result = new.input(0), new.result
    dynamic = [axis for axis, size in enumerate(x.shape) if not isinstance(size, int)]
    if new.optional(1) or not dynamic:
        return None
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    if result.is_ranked and result.rank == x.rank - len(ones) - len(dynamic):
        return new.respelled(x, np.array(sorted(ones + dynamic)))
    if result.is_ranked and result.rank != x.rank - len(ones):
        new.refuse(f"it has no axes, and its types do not say which of {dynamic} it drops")
    # With one more axis to drop, the list is never empty.
    longer = x.then("Unsqueeze", np.array([x.rank]))
    return new.respelled(longer, np.array([*ones, x.rank]), **{_KEPT_AXES: dynamic})


def _conditional_squeeze(new: Expansion) -> Tensor | None:
    """PyTorch's older exporter squeezes a dynamic axis if it is 1. Run time checks that it is."""
    branches: list[GraphProto] = [new.attributes[f"{which}_branch"] for which in ("then", "else")]
    squeeze, keep = ([n for n in b.node if n.op_type != "Constant"] for b in branches)
    if [n.op_type for n in (*squeeze, *keep)] != ["Squeeze", "Identity"] or not (squeeze and keep):
        return None
    x, test = Tensor(new, keep[0].input[0]), new.input(0)
    for op in ("Equal", "Gather", "Shape"):
        if (source := test.producer) is None or source.node.op_type != op:
            return None
        test = source.input(0)
    is_kept = new.result.is_ranked and new.result.rank == x.rank
    if is_kept or not test.name == x.name == squeeze[0].input[0]:
        return None
    new.nodes += [
        helper.make_node("Constant", [], [t.name], value=t) for t in branches[0].initializer
    ]
    new.nodes += branches[0].node
    return Tensor(new, branches[0].output[0].name)


RULES: dict[str, Rule] = {
    "DepthToSpace": _depth_to_space,
    "If": _conditional_squeeze,
    "Reshape": _empty_reshape,
    "ReverseSequence": _reverse_sequences,
    "Slice": _slice,
    "SpaceToDepth": _space_to_depth,
    "Split": _constant_split,
    "Squeeze": _squeeze,
}
