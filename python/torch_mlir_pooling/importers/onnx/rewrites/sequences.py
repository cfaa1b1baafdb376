"""A sequence whose length is known is a `SequenceConstruct`, and its readers take its operands."""

import math
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from ..expansion import Expansion, Rule, Tensor

_Reader: TypeAlias = Callable[[Expansion, list[Tensor]], Tensor | None]


def _of_items(reader: _Reader) -> Rule:
    def apply(new: Expansion) -> Tensor | None:
        source = new.input(0).producer
        if source is None or source.node.op_type not in ("SequenceConstruct", "SequenceEmpty"):
            return None
        return reader(new, new.tensors([x.value for x in source.inputs if x]))

    return apply


def _sequence(new: Expansion, items: Sequence[Tensor]) -> Tensor:
    if items:
        return new.add("SequenceConstruct", *items)
    return new.add("SequenceEmpty", dtype=new.input(0).element)


def _position(new: Expansion, operand: int, count: int, default: int) -> int:
    """Counted from the front of a sequence of `count` items. The last is `default`."""
    if (given := new.optional(operand)) is None:
        return default
    if (known := given.contents) is None:
        new.refuse("its position in the sequence is not constant")
    if not -count <= (position := int(known.item())) <= default:
        new.refuse(f"its position is {position}, in a sequence of {count}")
    return position + count * (position < 0)


def _insert(new: Expansion, items: list[Tensor]) -> Tensor:
    items.insert(_position(new, 2, len(items), len(items)), new.input(1))
    return _sequence(new, items)


def _erase(new: Expansion, items: list[Tensor]) -> Tensor:
    del items[_position(new, 1, len(items), len(items) - 1)]
    return _sequence(new, items)


def _concatenation(new: Expansion, items: list[Tensor]) -> Tensor:
    axis = new.attributes["axis"]
    if new.attributes.get("new_axis"):
        items = [x.then("Unsqueeze", np.array([axis])) for x in items]
    return new.add("Concat", *items, axis=axis)


def _split(new: Expansion) -> Tensor | None:
    x, split = new.input(0), new.optional(1)
    if not (x.is_ranked and (split is None or split.is_ranked)):
        return None
    axis = x.axis(new.attributes.get("axis", 0))
    length, step = x.shape[axis], np.array(1) if split is None else split.contents
    if split and split.rank and isinstance(count := split.shape[0], int):
        lengths = split.long()
    elif step is not None and isinstance(length, int) and step > 0:
        count = math.ceil(length / step)
        lengths = new.constant(np.minimum(length - np.arange(count) * step, step).astype(np.int64))
    else:
        return None
    items = new.add_many("Split", count, x, lengths, axis=axis) if count else []
    if split is None and not new.attributes.get("keepdims", 1):
        items = [item.then("Squeeze", np.array([axis])) for item in items]
    return _sequence(new, items)


RULES: dict[str, Rule] = {
    "ConcatFromSequence": _of_items(_concatenation),
    "SequenceAt": _of_items(
        lambda new, items: items[_position(new, 1, len(items), len(items) - 1)]
    ),
    "SequenceErase": _of_items(_erase),
    "SequenceInsert": _of_items(_insert),
    "SequenceLength": _of_items(lambda new, items: new.constant(len(items))),
    "SplitToSequence": _split,
}
