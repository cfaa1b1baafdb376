"""The sizes and the values that a model is tried on."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

# The shape of each input that is a tensor, by its position.
Shapes: TypeAlias = Mapping[int, Sequence[int]]
# Dynamic sizes that must be equal, each as an input's position and a dimension.
Group: TypeAlias = Sequence[tuple[int, int]]

# From a size and the number of its group to another. Small sizes are the quickest to run, and the
# round steps are for models that halve a size several times.
_CHANGES: tuple[Callable[[int, int], int], ...] = (
    lambda size, number: size - 1 - number % 2,
    lambda size, number: size + 1 + number % 2,
    lambda size, number: size // 2,
    lambda size, number: size + 2,
    lambda size, number: size + 8,
    lambda size, number: size * 2,
    lambda size, number: size + 32,
)


_LARGEST_BFLOAT16 = 2.0**128 - 2.0**120


class Style(NamedTuple):
    """How values are drawn. A wide integer is often an index, so it stays below `index_limit`."""

    is_signed: bool
    index_limit: int


STYLES = (Style(True, 4), Style(False, 2), Style(False, 1))


def draw(shape: Sequence[int], dtype: str, style: Style, seed: int) -> NDArray[Any]:
    """Values that fit this dtype. An integer may be a divisor, so it is 0 only as a last resort."""
    random = np.random.default_rng(seed)
    if dtype == "bool":
        return np.asarray(random.integers(2, size=shape))
    if dtype in ("int8", "uint8"):
        return np.asarray(random.integers(1, 256 if style.is_signed else 128, shape)).astype(dtype)
    if "int" in dtype:
        return np.asarray(random.integers(min(1, style.index_limit - 1), style.index_limit, shape))
    if style.is_signed:
        return np.asarray(random.standard_normal(shape, np.float32))
    return np.asarray(0.1 + 0.9 * random.random(shape, np.float32))


def with_size(shapes: Shapes, group: Group, size: int) -> Shapes:
    return {
        position: [size if (position, n) in group else old for n, old in enumerate(shape)]
        for position, shape in shapes.items()
    }


def other_shapes(shapes: Shapes, groups: Sequence[Group]) -> Iterator[Shapes]:
    """Shapes in which all of the dynamic sizes are other ones, and then those in which one is."""
    choices = [groups, *([group] for group in groups if len(groups) > 1)] if groups else []
    for chosen, change in itertools.product(choices, _CHANGES):
        other, sizes = shapes, []
        for number, group in enumerate(chosen):
            position, dimension = group[0]
            sizes.append(change(shapes[position][dimension], number))
            other = with_size(other, group, sizes[-1])
        if min(sizes) > 1:
            yield other


def shapes_text(shapes: Shapes) -> str:
    return " and ".join(str(list(shape)) for shape in shapes.values()) or "no inputs"


def is_uninitialised(values: NDArray[Any]) -> bool:
    """Whether floats look like whatever `empty` held. A mask may hold a type's extreme values."""
    sizes = np.abs(values[np.isfinite(values)])
    extremes = [float(np.finfo("f8").max), float(np.finfo("f4").max), _LARGEST_BFLOAT16]
    is_odd = ((sizes > 0) & (sizes < 1e-37)) | (sizes >= 1e31)
    return not np.isin(sizes[is_odd], extremes).all()


def is_telling(values: NDArray[Any]) -> bool:
    """Many examples are only for their shape: zeros, ones or uninitialised memory."""
    varies = values.size < 2 or (values != values.flat[0]).any()
    return bool(varies) and not is_uninitialised(values)
