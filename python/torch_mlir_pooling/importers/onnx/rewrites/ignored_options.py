"""Refusing the nodes of which torch-mlir would ignore an attribute or an input."""

from ..expansion import Expansion, Rule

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


RULES: dict[str, Rule] = {
    **dict.fromkeys(("GRU", "LSTM", "RNN"), _recurrence),
    **dict.fromkeys(("ScatterElements", "ScatterND"), _scatter),
}
