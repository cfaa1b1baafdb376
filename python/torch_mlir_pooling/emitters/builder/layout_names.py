"""Layout strings, such as NHWC and NCHW16c."""

import re
from dataclasses import dataclass

from ...errors import InvalidPoolingError
from ..linalg.tensors import Order


@dataclass(frozen=True)
class Layout:
    order: Order
    # The number of spatial axes.
    rank: int
    # The size that the layout gives to each block, such as 16c, by its logical dimension.
    blocks: dict[int, int]


def parse_layout(text: object) -> Layout:
    names = re.findall(r"[A-Z]|[1-9][0-9]{0,17}[nc]", text) if isinstance(text, str) else []
    letters = [name[-1] for name in names]
    batch = [n for n, letter in enumerate(letters) if letter in "NCnc"]
    spatial = [n for n in range(len(names)) if n not in batch]
    if not spatial or "".join(names) != text or len(set(letters)) < len(letters):
        raise InvalidPoolingError(
            f"layout is {text!r}, but must name each dimension once, as NHWC and NCHW16c do: "
            "N, C, blocks of those, and another capital for each spatial axis"
        )
    order = tuple((batch + spatial).index(n) for n in range(len(names)))
    blocks = {order[n]: int(name[:-1]) for n, name in enumerate(names) if name[:-1]}
    return Layout(order, len(spatial), blocks)
