"""Reading past the ends of an axis, and the modes of `Pad` that do.

torch-mlir pads so only images of a static size, and it hangs on "wrap".
"""

from collections.abc import Callable

from ..expansion import Expansion, Rule, Tensor


def _reflected(places: Tensor, length: Tensor) -> Tensor:
    period = (2 * length - 2).at_least(1)
    phase = places % period
    return phase.at_most(period - phase)


def _mirrored(places: Tensor, length: Tensor) -> Tensor:
    """A reflection that repeats the last element."""
    phase = places % (2 * length)
    return phase.at_most(2 * length - 1 - phase)


# Each maps any integers to places on an axis of this length.
BORDERS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "edge": lambda places, length: places.at_most(length - 1).at_least(0),
    "wrap": lambda places, length: places % length,
    "reflect": _reflected,
    "symmetric": _mirrored,
}


def _pad(new: Expansion) -> Tensor | None:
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
        kept = x.size(axis) + before.at_most(0) + after.at_most(0)
        if x.shape[axis] == 0:
            new.refuse(f"the axis {axis} is empty, so there is nothing to pad it with")
        places = (x.size(axis) + before + after).positions() - before.at_least(0)
        padded = padded.take(BORDERS[mode](places, kept.at_least(1)) - before.at_most(0), axis)
    return padded


RULES: dict[str, Rule] = {"Pad": _pad}
