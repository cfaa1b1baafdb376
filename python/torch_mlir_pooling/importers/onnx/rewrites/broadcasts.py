"""Broadcasting a dynamic size of 1, which torch-mlir takes for a mismatch.

Each op names the axes that must agree. An operand is left as it is where the formulas prove that
its size is right. Otherwise it passes through a `Stretch`, which copies only if the sizes differ.
"""

import collections
from collections.abc import Callable, Hashable, Mapping, Sequence

from ..expansion import Expansion, Rule, Tensor
from ..folding import sizes_in
from ..shapes import ELEMENTWISE
from ..symbols import Size


def _stretched(x: Tensor, targets: Mapping[int, Size]) -> Tensor:
    """A target is a size, or a scalar that only run time knows."""
    new, sizes, wanted = x.new, x.sizes, {}
    for axis, target in targets.items():
        if (
            sizes[axis] not in (1, target)
            and target != 1
            and new.scope.symbols.may_be_one(sizes[axis])
        ):
            is_known = not isinstance(target, Tensor)
            wanted[axis] = new.integers(target) if is_known else target
            sizes[axis] = target if is_known else None
    if not wanted:
        return x
    message = f"'onnx.{new.origin.op_type}' op: two sizes differ, and neither is 1"
    kinds = [(x.element, sizes)]
    return new.stated("Stretch", kinds, x, *wanted.values(), axes=list(wanted), message=message)[0]


def _expand(new: Expansion) -> Tensor | None:
    """Afterwards the shape is the result's."""
    x, shape, rank = new.input(0), new.input(1), new.result.rank
    if not isinstance(count := shape.shape[0], int) or all(isinstance(n, int) for n in x.shape):
        return None
    known, own = [1] * (rank - count) + sizes_in(shape), [1] * (rank - x.rank) + x.sizes
    targets = new.result.sizes
    for axis in (axis for axis, size in enumerate(known) if size is None):
        given = shape[axis - rank]
        targets[axis] = given.equals(1).then("Where", new.integers(own[axis]), given)
    parts = [(t if isinstance(t, Tensor) else new.integers(t)).reshaped(1) for t in targets]
    x = _stretched(x, dict(enumerate(targets[rank - x.rank :])))
    return x if x.sizes == targets else new.respelled(x, new.add("Concat", *parts, axis=0))


def _respelled(new: Expansion, operands: Sequence[Tensor | None]) -> list[Tensor] | None:
    return None if operands == new.inputs else new.respelled_many(*operands)


def _agreeing(labels_of: Callable[[Expansion], Sequence[Sequence[Hashable]]]) -> Rule:
    """The axes with one label broadcast against each other. The last ones may have none."""

    def apply(new: Expansion) -> list[Tensor] | None:
        operands = list(zip(filter(None, new.inputs), labels_of(new), strict=True))
        sizes = collections.defaultdict(list)
        for x, labels in operands:
            for label, size in zip(labels, x.sizes, strict=False):
                sizes[label].append(size)
        common = {label: new.scope.symbols.broadcast(each) for label, each in sizes.items()}
        targets = [dict(enumerate(common[label] for label in labels)) for _, labels in operands]
        return _respelled(new, list(map(_stretched, (x for x, _ in operands), targets)))

    return apply


def _from_the_end(new: Expansion, skipped: int = 0) -> list[range]:
    return [range(-x.rank, -skipped) for x in new.inputs if x]


def _letters(new: Expansion) -> list[list[Hashable]]:
    terms = new.attributes["equation"].replace(" ", "").partition("->")[0].split(",")
    labels: list[list[Hashable]] = []
    for term, x in zip(terms, filter(None, new.inputs), strict=True):
        before, _, after = term.partition("...")
        labels.append([*before, *range(len(before + after) - x.rank, 0), *after])
    return labels


def _towards_the_result(first: int) -> Rule:
    """The operands from this position on broadcast to the result, which they do not size."""

    def apply(new: Expansion) -> list[Tensor] | None:
        sizes, operands = new.result.sizes, list(new.inputs)
        for position, x in list(enumerate(operands))[first:]:
            if x and x.rank <= len(sizes):
                operands[position] = _stretched(x, dict(enumerate(sizes[len(sizes) - x.rank :])))
        return _respelled(new, operands)

    return apply


RULES: dict[str, Rule] = {
    **dict.fromkeys(ELEMENTWISE, _agreeing(_from_the_end)),
    "Einsum": _agreeing(_letters),
    "Expand": _expand,
    "Gemm": _towards_the_result(2),
    "LayerNormalization": _towards_the_result(1),
    "MatMul": _agreeing(lambda new: _from_the_end(new, 2)),
}
