"""`RNN`, `GRU` and `LSTM`, as a `Scan` for each direction.

torch-mlir has them only for static sizes, and ignores most of their options.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..expansion import Expansion, Rule, Tensor
from ..graphs import MICROSOFT
from ..symbols import Size
from .control_flow import scan

Function: TypeAlias = Callable[[Tensor], Tensor]

_BIASES, _LENGTHS, _FIRST_STATES, _PEEPHOLES, _SCALES = 3, 4, 5, 7, 8
# The defaults of each activation's alpha and beta, as far as it takes them.
_PARAMETERS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"), ()),
    **dict.fromkeys(("Elu", "ThresholdedRelu"), (1.0,)),
    "Affine": (1.0, 0.0),
    "HardSigmoid": (0.2, 0.5),
    "LeakyRelu": (0.01,),
    "ScaledTanh": (1.0, 1.0),
}


@dataclass(frozen=True)
class _Layer:
    """One direction. Its tensors have the gates side by side, along their last axis."""

    new: Expansion
    width: int
    weights: Tensor
    bias: Tensor
    peepholes: Tensor | None
    activations: Sequence[Function]
    # What happens to a tensor before it is multiplied by weights.
    rounded: Function

    def gates(self, x: Tensor, first: int, count: int = 1) -> Tensor:
        ends = np.array([[first], [first + count]]) * self.width
        return x.then("Slice", *ends, np.array([-1]))

    def recurrent(self, hidden: Tensor, first: int, count: int = 1) -> Tensor:
        product = self.rounded(hidden).then("MatMul", self.gates(self.weights, first, count))
        return product + self.gates(self.bias, first, count)

    def activated(self, number: int, x: Tensor) -> Tensor:
        limit = self.new.attributes.get("clip")
        return self.activations[number](x if limit is None else x.then("Clip", -limit, limit))


def _plain_cell(layer: _Layer, x: Tensor, hidden: Tensor) -> list[Tensor]:
    return [layer.activated(0, x + layer.recurrent(hidden, 0))]


def _gated_cell(layer: _Layer, x: Tensor, hidden: Tensor) -> list[Tensor]:
    resets_last = layer.new.attributes.get("linear_before_reset")
    sums = layer.recurrent(hidden, 0, 3 if resets_last else 2)
    update, reset = (layer.activated(0, layer.gates(x, n) + layer.gates(sums, n)) for n in (0, 1))
    kept = reset * layer.gates(sums, 2) if resets_last else layer.recurrent(reset * hidden, 2)
    return [(1 - update) * layer.activated(1, layer.gates(x, 2) + kept) + update * hidden]


def _memory_cell(layer: _Layer, x: Tensor, hidden: Tensor, cell: Tensor) -> list[Tensor]:
    sums = x + layer.recurrent(hidden, 0, 4)

    def gate(number: int, seen: Tensor) -> Tensor:
        total = layer.gates(sums, number)
        if layer.peepholes:
            total += layer.gates(layer.peepholes, number) * seen
        return layer.activated(0, total)

    admitted = gate(0, cell)
    kept = 1 - admitted if layer.new.attributes.get("input_forget") else gate(2, cell)
    cell = kept * cell + admitted * layer.activated(1, layer.gates(sums, 3))
    return [gate(1, cell) * layer.activations[2](cell), cell]


def _activations(new: Expansion, names: list[str]) -> list[Function]:
    """Each takes the next alpha and the next beta, if it needs them."""
    supplies = [iter(new.attributes.get(f"activation_{key}", ())) for key in ("alpha", "beta")]

    def function(given: str) -> Function:
        if not (op := next((op for op in _PARAMETERS if op.lower() == given.lower()), "")):
            new.refuse(f"it has the activation '{given}', which ONNX does not define")
        numbers = list(map(next, supplies, _PARAMETERS[op]))
        if op == "Affine":
            return lambda x: x * numbers[0] + numbers[1]
        if op == "ScaledTanh":
            return lambda x: (x * numbers[1]).then("Tanh") * numbers[0]
        return lambda x: x.then(op, **dict(zip(("alpha", "beta"), numbers, strict=False)))

    return list(map(function, names))


def _run(
    layer: _Layer,
    cell: Callable[..., list[Tensor]],
    x: Tensor,
    firsts: list[Tensor],
    is_backward: bool,
) -> list[Tensor]:
    """The hidden state at each step, and then the last states."""
    lengths, rows = layer.new.optional(_LENGTHS), [x]
    if lengths:
        lengths = lengths.long().along(0, 2)
        strays = ((lengths < 0) | (lengths > x.size(0))).long()
        fits = strays.reduce("ReduceSum", [0, 1], keepdims=False).equals(0)
        lengths = lengths.required(
            fits, "one of sequence_lens is longer than the input, or negative"
        )
        rows.append(x.size(0).positions().along(0, 3) < lengths)

    def step(*given: Tensor) -> list[Tensor]:
        states, (row, *is_live) = given[: len(firsts)], given[len(firsts) :]
        nexts = cell(layer, row, *states)
        if not is_live:
            return [*nexts, nexts[0]]
        kept = [is_live[0].then("Where", *pair) for pair in zip(nexts, states, strict=True)]
        return [*kept, is_live[0].then("Where", nexts[0], 0)]

    rows = [row.flipped(0) if is_backward else row for row in rows]
    *lasts, every = scan(layer.new, step, firsts, rows)
    lasts = [(lengths > 0).then("Where", last, 0) if lengths else last for last in lasts]
    return [every.flipped(0) if is_backward else every, *lasts]


def _weights(new: Expansion, position: int, side: int) -> Tensor:
    """As a matrix with a column for each unit of each gate."""
    stored = new.input(position)[side]
    if not new.node.domain:
        return stored.then("Transpose")
    scale, zero = (new.input(_SCALES + 2 * (position - 1) + n)[side] for n in (0, 1))
    return stored.then("DequantizeLinear", scale, zero, axis=1)


def _requantized(x: Tensor) -> Tensor:
    return x.new.add("DequantizeLinear", *x.new.add_many("DynamicQuantizeLinear", 3, x))


def _recurrence(cell: Callable[..., list[Tensor]], gates: int, defaults: list[str]) -> Rule:
    def apply(new: Expansion) -> list[Tensor]:
        given, direction = new.input(0), new.attributes.get("direction", "forward")
        ways = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}.get(
            direction
        )
        width = new.attributes.get("hidden_size") or new.input(2).shape[-1]
        if ways is None or not isinstance(width, int) or given.rank != 3:
            new.refuse(
                f"its direction is '{direction}', its input {given.shape} and its width {width}"
            )
        names = new.attributes.get("activations", defaults * len(ways))
        functions, is_batch_first = _activations(new, names), new.attributes.get("layout", 0)
        rounded: Function = _requantized if new.node.domain else lambda x: x
        x = given.then("Transpose", perm=[1, 0, 2]) if is_batch_first else given

        def part(position: int, side: int, *sizes: Size) -> Tensor:
            if tensor := new.optional(position):
                axis = is_batch_first if tensor.rank == 3 else 0
                return tensor.take(np.array(side), axis).reshaped(*sizes)
            return new.constant(0).cast(x.element).then("Expand", new.integers(sizes))

        found, batch, count = [], x.sizes[1], len(defaults)
        for side, is_backward in enumerate(ways):
            biases = part(_BIASES, side, 2, gates * width)
            peepholes = new.optional(_PEEPHOLES) and part(_PEEPHOLES, side, 3 * width)
            own = functions[side * count :][:count]
            layer = _Layer(new, width, _weights(new, 2, side), biases[1], peepholes, own, rounded)
            sums = rounded(x).then("MatMul", _weights(new, 1, side)) + biases[0]
            states = range(_FIRST_STATES, _FIRST_STATES + 1 + (cell is _memory_cell))
            firsts = [part(position, side, batch, width) for position in states]
            found.append(_run(layer, cell, sums, firsts, is_backward))
        every, *lasts = (
            new.add("Concat", *(y.then("Unsqueeze", np.array([-3])) for y in sides), axis=-3)
            for sides in zip(*found, strict=True)
        )
        if is_batch_first:
            every = every.then("Transpose", perm=[2, 0, 1, 3])
            lasts = [last.then("Transpose", perm=[1, 0, 2]) for last in lasts]
        return [every, *lasts]

    return apply


_LSTM = _recurrence(_memory_cell, 4, ["Sigmoid", "Tanh", "Tanh"])
RULES: dict[str, Rule] = {
    "GRU": _recurrence(_gated_cell, 3, ["Sigmoid", "Tanh"]),
    "LSTM": _LSTM,
    "RNN": _recurrence(_plain_cell, 1, ["Tanh"]),
    f"{MICROSOFT}.DynamicQuantizeLSTM": _LSTM,
}
