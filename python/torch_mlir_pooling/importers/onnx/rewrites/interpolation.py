"""`Resize` and `GridSample`, as weighted sums of gathered elements.

torch-mlir has a few of their modes, for images alone, and ignores the attributes that it lacks.
The coordinates are computed in float32 and in ONNX Runtime's order, since they are then rounded.
"""

import functools
import itertools
import operator
from dataclasses import dataclass

import numpy as np
from onnx import TensorProto

from ...sampling import BORDERS, SUPPORT, taps_at, total
from .. import spellings
from ..expansion import Expansion, Rule, Tensor
from ..folding import sizes_in

# A coordinate is held to this, so that it converts to an integer.
_FARTHEST = 2.0**30
# ONNX Runtime takes a coordinate that is this near to halfway for a tie.
_TIE = 1e-6


def _inside(places: Tensor, length: Tensor) -> Tensor:
    return (places >= 0) & (places < length)


def _working_type(x: Tensor) -> int:
    return x.element if x.element == TensorProto.DOUBLE else TensorProto.FLOAT


@dataclass(frozen=True)
class _Axis:
    """One that is resized. `number` is its place among the scales or sizes."""

    position: int
    number: int
    length: Tensor
    count: Tensor
    scale: Tensor
    known_scale: float | None


def _resize(new: Expansion) -> Tensor:
    given, mode = new.input(0), new.attributes.get("mode", "nearest")
    if mode != "nearest" and mode not in SUPPORT:
        new.refuse(f"mode is '{mode}', but must be nearest, linear or cubic")
    x = given if mode == "nearest" else given.cast(_working_type(given))
    # The innermost axis is the slowest to gather, so it goes first, while an upsampling is small.
    axes = sorted(_resized_axes(new), key=lambda axis: -axis.position)
    for axis in axes:
        coordinate = _coordinates(new, axis, axes)
        if mode == "nearest":
            places = _nearest(new, coordinate, axis).long()
            x = x.take(BORDERS["edge"](places, axis.length), axis.position)
        else:
            x = _filtered(x, coordinate, axis, mode)
            if new.attributes.get("antialias") and given.dtype.kind in "iu":
                # As in ONNX Runtime, pixels are rounded and saturated after each axis.
                limits = np.iinfo(given.dtype)
                x = (x + 0.5).floor().then("Clip", limits.min, limits.max)
        if new.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize":
            inside = (coordinate >= 0) & (coordinate <= (axis.length - 1).cast())
            outside = new.attributes.get("extrapolation_value", 0.0)
            x = inside.along(axis.position, given.rank).then("Where", x, outside)
    return x.cast(given.element)


def _ratio(count: Tensor, length: Tensor) -> Tensor:
    (above,), (below,) = sizes_in(count), sizes_in(length)
    if above is not None and not isinstance(below, int) and (above / below).is_Integer:
        return count.new.constant(np.float32(above / below))
    return count.cast() / length.cast()


def _resized_axes(new: Expansion) -> list[_Axis]:
    x, sizes = new.input(0), new.optional(3)
    positions = [x.axis(axis) for axis in new.attributes.get("axes", range(x.rank))]
    is_sized = sizes is not None and sizes.shape != [0]
    wanted = new.input(3 if is_sized else 2)
    if wanted.rank != 1 or (isinstance(wanted.shape[0], int) and wanted.shape != [len(positions)]):
        new.refuse(f"'{wanted.name}' has the shape {wanted.shape}, for {len(positions)} axes")
    policy = new.attributes.get("keep_aspect_ratio_policy", "stretch") if is_sized else "stretch"
    if policy != "stretch":
        ratios = [wanted[n].cast() / x.size(axis).cast() for n, axis in enumerate(positions)]
        common = new.add("Min" if policy == "not_larger" else "Max", *ratios)
    crops = new.attributes.get("coordinate_transformation_mode") == "tf_crop_and_resize"
    axes = []
    for number, position in enumerate(positions):
        length = x.size(position)
        if not is_sized:
            scale = wanted[number]
            # A whole scale leaves the size a formula.
            is_whole = scale.contents is not None and float(scale.contents).is_integer()
            count = length * scale.long() if is_whole else (scale * length.cast()).long()
        elif policy == "stretch":
            count = wanted[number]
            scale = _ratio(count, length)
        else:
            scale, count = common, (common * length.cast() + 0.5).long()
        known = None if scale.contents is None else float(scale.contents)
        if known is not None and known <= 0:
            new.refuse(f"the scale of the axis {position} is {known}, but must be positive")
        if known != 1 or crops:
            axes.append(_Axis(position, number, length, count, scale, known))
    return axes


def _coordinates(new: Expansion, axis: _Axis, axes: list[_Axis]) -> Tensor:
    """Where each element of the result lies on the input's axis."""
    at, scale = axis.count.positions().cast(), axis.scale
    length, count, has_many = axis.length.cast(), axis.count.cast(), axis.count > 1
    match mode := new.attributes.get("coordinate_transformation_mode", "half_pixel"):
        case "half_pixel":
            found = (at + 0.5) / scale - 0.5
        case "half_pixel_symmetric":
            found = length / 2 * (1 - count / (scale * length)) + (at + 0.5) / scale - 0.5
        case "pytorch_half_pixel":
            found = has_many.then("Where", (at + 0.5) / scale - 0.5, 0)
        case "tf_half_pixel_for_nn":
            found = (at + 0.5) / scale
        case "asymmetric":
            found = at / scale
        case "align_corners":
            found = at * (length - 1) / (count - 1).clamp_min(1)
        case "tf_crop_and_resize":
            starts, ends = (new.input(1).then("Reshape", np.array([2, -1]))[n] for n in (0, 1))
            start, end = starts[axis.number].cast(), ends[axis.number].cast()
            spread = start * (length - 1) + at * (end - start) * (length - 1) / (count - 1)
            return has_many.then("Where", spread, at + 0.5 * (start + end) * (length - 1))
        case _:
            new.refuse(f"coordinate_transformation_mode is '{mode}', which ONNX does not define")
    # ONNX Runtime copies a tensor whose shape stays, whatever the scales are.
    stays = functools.reduce(operator.and_, (each.count.equals(each.length) for each in axes))
    return (stays | scale.equals(1)).then("Where", at, found)


def _nearest(new: Expansion, coordinate: Tensor, axis: _Axis) -> Tensor:
    floor = coordinate.floor()
    match mode := new.attributes.get("nearest_mode", "round_prefer_floor"):
        case "round_prefer_floor":
            return floor + (coordinate - floor - 0.5 > _TIE).cast()
        case "round_prefer_ceil":
            return floor + (coordinate - floor - 0.5 >= -_TIE).cast()
        case spellings.OLD_NEAREST:
            return (axis.scale < 1).then("Where", coordinate.then("Ceil"), coordinate.floor())
    if mode not in ("floor", "ceil"):
        new.refuse(f"nearest_mode is '{mode}', which ONNX does not define")
    return coordinate.then(mode.title())


def _filtered(x: Tensor, coordinate: Tensor, axis: _Axis, mode: str) -> Tensor:
    new, widening = x.new, 1.0
    antialiases = new.attributes.get("antialias")
    if antialiases:
        if axis.known_scale is None:
            new.refuse(f"it antialiases, but the scale of the axis {axis.position} is dynamic")
        widening = min(axis.known_scale, 1)
    coefficient = new.attributes.get("cubic_coeff_a", -0.75)
    taps: list[tuple[Tensor, Tensor]] = taps_at(coordinate, mode, coefficient, widening)
    if new.attributes.get("exclude_outside"):
        taps = [(at, _inside(at, axis.length).then("Where", weight, 0)) for at, weight in taps]
    if antialiases or new.attributes.get("exclude_outside"):
        whole = total(weight for _, weight in taps)
        taps = [(at, weight / whole) for at, weight in taps]
    elif mode == "linear":
        # A tap of no weight would make NaN of an infinity, so the other one is read twice.
        (below, _), (above, share) = taps
        is_exact = share.equals(0)
        share = is_exact.then("Where", 0.5, share)
        taps = [(below, 1 - share), (is_exact.then("Where", below, above), share)]
    given = new.input(0)
    return total(
        x.take(BORDERS["edge"](at, axis.length), axis.position)
        * weight.cast(_working_type(given)).along(axis.position, given.rank)
        for at, weight in taps
    )


def _grid_sample(new: Expansion) -> Tensor:
    x, grid, aligns = new.input(0), new.input(1), new.attributes.get("align_corners", 0)
    mode = new.attributes.get("mode", "linear").removeprefix("bi")
    padding = new.attributes.get("padding_mode", "zeros")
    reflection = "reflect" if aligns else "symmetric"
    border = {"zeros": "edge", "border": "edge", "reflection": reflection}.get(padding)
    if border is None or mode not in ("nearest", *SUPPORT):
        new.refuse(f"mode is '{mode}' and padding_mode is '{padding}', which ONNX does not define")
    if x.rank != grid.rank or x.rank < 3:
        new.refuse(f"its input has the rank {x.rank} and its grid {grid.rank}")
    element, stride = _working_type(x), new.constant(1)
    # For each axis: its taps as offsets in a plane, and whether each is inside it.
    axes: list[list[tuple[Tensor, Tensor, Tensor]]] = []
    for number, axis in enumerate(reversed(range(2, x.rank))):
        unit = grid.take(np.array(number), grid.rank - 1).then("Flatten", axis=1).cast(element)
        unit, length = unit.then("Unsqueeze", np.array([1])), x.size(axis)
        extent = length.cast(element)
        at = (unit + 1) / 2 * (extent - 1) if aligns else ((unit + 1) * extent - 1) / 2
        at = (at > -_FARTHEST).then("Where", at.clamp_max(_FARTHEST), -_FARTHEST)
        if mode == "nearest":
            taps = [(at.then("Round").long(), new.constant(1.0).cast(element))]
        else:
            taps = taps_at(at, mode)
        axes.append([(BORDERS[border](p, length) * stride, w, _inside(p, length)) for p, w in taps])
        stride = stride * length
    planes = x.cast(element).then("Reshape", np.array([0, 0, -1]))
    leading = x.then("Shape", end=2)
    spread, terms = new.add("Concat", leading, np.array([1]), axis=0), []
    for corner in itertools.product(*axes):
        offsets, weights, insides = zip(*corner, strict=True)
        found = planes.then("GatherElements", total(offsets).then("Expand", spread), axis=2)
        if padding == "zeros":
            found = functools.reduce(operator.and_, insides).then("Where", found, 0)
        terms.append(found * functools.reduce(operator.mul, weights))
    shape = new.add("Concat", leading, grid.then("Shape", start=1, end=-1), axis=0)
    return new.add("Reshape", total(terms), shape).cast(x.element)


RULES: dict[str, Rule] = {"GridSample": _grid_sample, "Resize": _resize}
