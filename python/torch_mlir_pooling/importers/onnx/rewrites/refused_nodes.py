"""The rare nodes that torch-mlir computes wrongly or crashes on, which are refused."""

from ..expansion import Expansion, Rule, Tensor

_SEQUENCE_LENGTHS, _PEEPHOLES = 4, 7


def _recurrence(new: Expansion) -> None:
    for name in {"clip", "activation_alpha", "activation_beta"} & new.attributes.keys():
        new.refuse(f"it has the attribute {name}, which torch-mlir ignores")
    steps = new.input(0).shape[new.attributes.get("layout", 0)]
    for position, name, neutral in (
        (_SEQUENCE_LENGTHS, "sequence_lens", steps),
        (_PEEPHOLES, "P", 0),
    ):
        given = new.optional(position)
        if given and (given.contents is None or set(given.contents.flat) - {neutral}):
            new.refuse(f"it has the input {name}, which torch-mlir ignores")


def _scatter(new: Expansion) -> None:
    if (reduction := new.attributes.get("reduction")) not in (
        None,
        "none",
        "add",
        "mul",
        "max",
        "min",
    ):
        new.refuse(f"reduction is '{reduction}', which torch-mlir lacks")


def _determinant(new: Expansion) -> None:
    new.refuse("torch-mlir eliminates without pivoting, and may divide by zero")


def _dropout(new: Expansion) -> None:
    """One that is known to keep everything has been folded."""
    if new.optional(2):
        new.refuse("its training_mode may be true, but models are compiled for inference")


def _einsum(new: Expansion) -> None:
    if not all(Tensor(new, name).rank for name in new.node.input):
        new.refuse("it has a scalar operand, on which torch-mlir crashes")


def _unique(new: Expansion) -> None:
    new.refuse("torch-mlir has no lowering for it")


RULES: dict[str, Rule] = {
    "Det": _determinant,
    "Dropout": _dropout,
    "Einsum": _einsum,
    "Unique": _unique,
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrence),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
}
