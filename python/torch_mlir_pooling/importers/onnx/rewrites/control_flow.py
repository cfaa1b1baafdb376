"""`If`, `Loop` and `Scan`. Their bodies are written with the types that reach them."""

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np
import onnx_ir
from onnx import TensorProto

from ..expansion import Expansion, Kind, Rule, Tensor
from ..transcription import end_with

# Writes a body, given its inputs, and returns its outputs.
Step: TypeAlias = Callable[..., Sequence[Tensor]]

_MOST_UNROLLED = 1024


def _body(
    new: Expansion, step: Step, kinds: Sequence[Kind] = ()
) -> tuple[onnx_ir.Graph, list[Kind]]:
    """Also returns the kinds of its outputs, as they are seen from outside it."""
    inputs, symbols = list(map(new.scope.value, kinds)), new.scope.symbols
    with new.scope.inside(inputs) as graph:
        end_with(new, step(*new.tensors(inputs)))
    outputs = new.tensors(graph.outputs)
    _require_tensors(new, outputs)
    return graph, [
        (x.element, [None if symbols.is_read_from(size, graph) else size for size in x.sizes])
        for x in outputs
    ]


def _require_tensors(new: Expansion, values: Sequence[Tensor]) -> None:
    for x in values:
        if not x.is_ranked:
            new.refuse(f"'{x.name}' is not a tensor whose rank and type ONNX can infer")


def _discard(graph: onnx_ir.Graph) -> None:
    for node in graph.all_nodes():
        node.resize_inputs(0)


def _common(new: Expansion, first: Kind, second: Kind) -> Kind:
    if (first[0], len(first[1])) != (second[0], len(second[1])):
        new.refuse("one of its results changes its rank or type as the model runs")
    return first[0], [a if a == b else None for a, b in zip(first[1], second[1], strict=True)]


def _if(new: Expansion) -> Sequence[Tensor]:
    """A compiled value has one rank. Of branches that differ in it, run time must take one."""
    steps = [functools.partial(new.attributes[f"{name}_branch"], new) for name in ("then", "else")]
    if (known := new.input(0).contents) is not None:
        return list(steps[not known.item()]())
    bodies, kinds = zip(*(_body(new, step) for step in steps), strict=True)
    ranks = [[len(sizes) for _, sizes in each] for each in kinds]
    if kinds[0] == kinds[1] and all(node.op_type == "Identity" for b in bodies for node in b):
        # torch-mlir would fold this into an op that it cannot lower.
        ends = (new.tensors([node.inputs[0] for node in body]) for body in bodies)
        return [new.input(0).reshaped().then("Where", *pair) for pair in zip(*ends, strict=True)]
    if ranks[0] == ranks[1]:
        results = [_common(new, *pair) for pair in zip(*kinds, strict=True)]
        return new.stated("If", results, new.input(0), then_branch=bodies[0], else_branch=bodies[1])
    for body in bodies:
        _discard(body)
    # PyTorch's older exporter squeezes a dynamic axis in the first branch, if it is 1.
    takes_else = ranks[1] == [None if x.shape is None else len(x.shape) for x in new.declared]
    holds = new.input(0).reshaped().equals(not takes_else)
    complaint = "its branches differ in rank, and this input takes the one that was not compiled"
    return [x.required(holds, complaint) for x in steps[takes_else]()]


def _steady_body(
    new: Expansion, step: Step, before: list[Kind], firsts: Sequence[Tensor], after: list[Kind]
) -> tuple[onnx_ir.Graph, list[Kind], list[Kind]]:
    """A body that takes `before`, a state and `after`, with the kinds of the state and the items.

    A size of the state is taken to stay as it starts, until the body shows that it may not.
    """
    _require_tensors(new, firsts)
    state, skipped = [x.kind for x in firsts], len(before) // 2
    while True:
        graph, kinds = _body(new, step, [*before, *state, *after])
        nexts, items = kinds[skipped:][: len(state)], kinds[skipped + len(state) :]
        wider = [_common(new, *pair) for pair in zip(state, nexts, strict=True)]
        if wider == state:
            return graph, state, items
        _discard(graph)
        state = wider


def _loop(new: Expansion) -> list[Tensor]:
    body, firsts = new.attributes["body"], [x for x in new.inputs[2:] if x]
    if not all(x.is_ranked for x in firsts):
        return _unrolled(new, firsts)
    counters = zip((TensorProto.INT64, TensorProto.BOOL), body.graph.inputs, strict=False)
    before: list[Kind] = [(element, [1] * len(x.shape or ())) for element, x in counters]
    graph, state, items = _steady_body(new, functools.partial(body, new), before, firsts, [])
    stacks = [(element, [None, *sizes]) for element, sizes in items]
    return new.stated("Loop", state + stacks, new.optional(0), new.optional(1), *firsts, body=graph)


def _unrolled(new: Expansion, state: list[Tensor]) -> list[Tensor]:
    """Each step has a sequence of another length, as where PyTorch exports a `tensor_split`."""
    body, limit = new.attributes["body"], new.optional(0)
    goes = new.optional(1) or new.constant(True)
    count = limit.contents if limit else None
    if count is None or count.item() > _MOST_UNROLLED or len(state) < len(new.results):
        new.refuse(f"it carries a sequence, so it needs a constant count of up to {_MOST_UNROLLED}")
    for step in range(count.item()):
        if goes.contents is None:
            new.refuse("it carries a sequence, so its condition must be constant")
        if goes.contents.item():
            number = np.full([1] * len(body.graph.inputs[0].shape or ()), step)
            goes, *state = body(new, new.constant(number), goes, *state)
    return state


def scan(
    new: Expansion, step: Step, firsts: Sequence[Tensor], rows: Sequence[Tensor]
) -> list[Tensor]:
    """The last state, and the stacks of what `step` gives beside it for each row of `rows`."""
    slices: list[Kind] = [(x.element, x.sizes[1:]) for x in rows]
    graph, state, items = _steady_body(new, step, [], firsts, slices)
    stacks = [(element, [rows[0].sizes[0], *sizes]) for element, sizes in items]
    return new.stated("Scan", state + stacks, *firsts, *rows, body=graph, num_scan_inputs=len(rows))


def _scan(new: Expansion) -> list[Tensor]:
    """Afterwards it runs forwards along the first axes."""
    given = [x for x in new.inputs if x]
    _require_tensors(new, given)
    count = len(given) - new.attributes["num_scan_inputs"]

    def turned(x: Tensor, side: str, number: int) -> Tensor:
        names = f"scan_{side}_axes", f"scan_{side}_directions"
        axis, is_reversed = (new.attributes.get(name, {number: 0})[number] for name in names)
        order = [x.axis(axis), *(other for other in range(x.rank) if other != x.axis(axis))]
        x = x.flipped(order[0] if side == "input" else 0) if is_reversed else x
        order = order if side == "input" else np.argsort(order).tolist()
        return x.then("Transpose", perm=order) if order[0] else x

    rows = [turned(x, "input", number) for number, x in enumerate(given[count:])]
    found = scan(new, functools.partial(new.attributes["body"], new), given[:count], rows)
    return found[:count] + [turned(x, "output", number) for number, x in enumerate(found[count:])]


def _mapped(new: Expansion) -> None:
    new.refuse("it maps a sequence, but only tensors can pass through a body")


RULES: dict[str, Rule] = {"If": _if, "Loop": _loop, "Scan": _scan, "SequenceMap": _mapped}
