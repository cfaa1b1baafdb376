"""A product, steps, a softmax and a second product, with the views round them, as attention."""

import contextlib
import itertools
import math
from collections.abc import Container, Iterator
from typing import Any

from torch_mlir import ir

from ...emitters.linalg.tensors import logical, physical
from ...errors import PoolingError
from ...ops.attention import Attention, Blank, Stack
from ...ops.elements import Element
from ...ops.epilogue import HALVES, REALS, Add, Convert, Divide, Epilogue, Fill, Scale
from ...ops.frontends.steps import require
from ...ops.rules import Rules
from ...ops.sizes import Shape, Size, equal, is_constant
from ...ops.strided import Strided
from ..groups import Group, in_order
from ..mlir.torch_values import declared, name_of, only_user, producer, shapes_agree, users
from ..pooling.onnx_operators import onnx_attributes, onnx_opset
from .arguments import CASTS, plain_argument, stem_of, widens
from .chains import LONGEST, Chain, Chains
from .permutes import permutation_of
from .score_terms import TRIANGLE, ScoreTerms, Sources, broadcast_shape
from .views import reshaped

PRODUCTS = ("torch.aten.mm", "torch.aten.bmm", "torch.aten.matmul", "onnx.MatMul")
_SOFTMAXES = (
    "torch.aten._softmax",
    "torch.aten.softmax.int",
    "torch.aten._safe_softmax",
    "onnx.Softmax",
)
# From this opset on, ONNX's softmax takes the last axis by default.
_LAST_AXIS = 13


def attention_group(
    last: ir.Operation, carried: Container[ir.Value], unfoldable: Container[ir.Operation]
) -> Group[Attention] | None:
    """`last` is the second product, by which all the operands' own groups are known."""
    for first, is_causal in itertools.product(_products_before(last.operands[0]), (True, False)):
        with contextlib.suppress(PoolingError):
            require(first not in unfoldable and first.block == last.block)
            return _group(first, last, Sources(carried, unfoldable), is_causal)
    return None


def _products_before(value: ir.Value) -> Iterator[ir.Operation]:
    """The nearest ones that lead to the value through a softmax, and keep its last two sizes."""
    sides, waiting = (declared(value)[0] or [])[-2:], [(value, False)]
    for value, is_soft in itertools.islice(waiting, 2 * LONGEST):
        if (op := producer(value)) and shapes_agree((declared(value)[0] or [])[-2:], sides):
            if name_of(op) not in PRODUCTS:
                is_soft |= name_of(op) in _SOFTMAXES
                waiting += [(v, is_soft) for v in op.operands if declared(v)[1] in REALS]
            elif is_soft:
                yield op


def _group(
    first: ir.Operation, last: ir.Operation, sources: Sources, is_causal: bool
) -> Group[Attention]:
    rules = Rules()
    queries, query_scale = sources.read(first.operands[0], takes_scales=True)
    keys, key_scale = sources.read(first.operands[1], takes_scales=True)
    values, _ = sources.read(last.operands[1])
    *query_heads, rows, depth = queries.view.shape
    *key_heads, key_depth, count = keys.view.shape
    *value_heads, value_count, features = values.view.shape
    require(isinstance(depth, int) and isinstance(features, int) and depth == key_depth)
    shape = (*broadcast_shape(tuple(query_heads), tuple(key_heads)), rows, count)
    require(shapes_agree(declared(first.result)[0], shape))

    terms = ScoreTerms(shape, in_order(first.result).order, rules, sources=sources)
    terms.triangles = [] if is_causal else None
    chains = Chains(terms, sources.unfoldable)
    scores = chains.follow(Chain(first.result))
    scale, steps = _scaled(query_scale * key_scale, scores.steps)
    steps = _before_causal_mask(steps, terms.triangles or []) if is_causal else steps
    softmax, blank, weights = _softmax(scores.end, chains)
    weights = chains.follow(weights)
    require(list(users(weights.end)) == [last] and last.operands[0] == weights.end)
    require(all(isinstance(s, Convert) for s in weights.steps))
    terms.meet((*value_heads, 1, 1))
    *heads, rows, count = terms.shape
    rules.require(equal(count, value_count), "the keys and the values differ in number")
    shape, shapes = (*heads, rows, features), [*terms.shapes, terms.shape]
    require(shapes_agree(declared(last.result)[0], shape) and 0 not in (*shape, count, depth))
    end, result_shape, result = _result(last.result, shape, sources.unfoldable)

    def stacked(stack: Stack, *shape: Size) -> Stack:
        return stack._replace(view=stack.view.broadcast(shape, rules).stacked())

    keys = stacked(keys, *shapes[0][:-2], depth, count)
    attention = Attention(
        stacked(queries, *shapes[0][:-1], depth),
        keys._replace(view=keys.view.permuted((0, 2, 1))),
        stacked(values, *heads, value_count, features),
        result,
        result_shape,
        scale,
        steps,
        tuple(stacked(mask, *shapes[number]) for mask, number in terms.masks),
        blank,
        is_causal,
    )
    operands, before = tuple(sources.tensors), (*reversed(scores.ops), first, *sources.ops)
    after = (*weights.ops, last, *end.ops)
    return Group(softmax, attention, rules, operands, operands, (in_order(end.end),), before, after)


def _before_causal_mask(steps: Epilogue, triangles: list[tuple[float, float]]) -> Epilogue:
    """The steps but the last, which must hide from each query the keys that come after it."""
    forms: list[Any] = [(Add(TRIANGLE), (0, -math.inf))]
    forms += [(Fill(TRIANGLE, where, -math.inf), (not where, where)) for where in (False, True)]
    require(len(triangles) == 1 and steps and (steps[-1], triangles[0]) in forms)
    return steps[:-1]


def _scaled(scale: float, steps: Epilogue) -> tuple[float, Epilogue]:
    """The first factors go into the queries."""
    match steps:
        case (Scale(float(factor)), *rest):
            return _scaled(scale * factor, tuple(rest))
        case (Divide(float(divisor)), *rest) if divisor:
            return _scaled(scale / divisor, tuple(rest))
    return scale, steps


def _softmax(scores: ir.Value, chains: Chains) -> tuple[ir.Operation, Blank, Chain]:
    """The softmax of the scores, and the ops that clear the rows in which it is NaN."""
    cast = only_user(scores)
    wide, casts = (cast.result, (cast,)) if cast and widens(cast) else (scores, ())
    found = [op for op in itertools.islice(users(wide), 3) if name_of(op) in _SOFTMAXES]
    require(len(found) == 1 and found[0] not in chains.unfoldable)
    softmax, rank = found[0], len(chains.terms.shape)
    if name_of(softmax) == "onnx.Softmax":
        usual = -1 if (onnx_opset(softmax) or 0) >= _LAST_AXIS else 1
        axis = onnx_attributes(softmax).get("axis", usual)
    else:
        axis = plain_argument(softmax.operands[1])
    require(axis in (-1, rank - 1) and declared(softmax.result)[1] in REALS)
    weights, blank = Chain(softmax.result, ops=casts), Blank.NONE
    if (cast := only_user(weights.end)) and stem_of(cast) in CASTS:
        weights = weights.then(chains.link(cast, weights.end) or Chain(weights.end))
    tests: list[ir.Operation] = []
    for choice in itertools.islice(users(weights.end), 3):
        if stem_of(choice).lower() == "where":
            blank, tests = _clearing(choice, wide, weights.end, rank)
            weights = weights.then(Chain(choice.result, (), (*tests, choice)))
    require(all(op == softmax or op in tests for op in users(wide)))
    return softmax, Blank.ALL_MASKED if "safe" in name_of(softmax) else blank, weights


def _clearing(
    choice: ir.Operation, scores: ir.Value, weights: ir.Value, rank: int
) -> tuple[Blank, list[ir.Operation]]:
    """Which rows a `where` clears, and the ops that tell it."""
    test, zeros, kept = choice.operands
    require(plain_argument(zeros) == 0 and kept == weights)
    ops: list[ir.Operation] = []
    while len(ops) < 4 and test not in (scores, weights) and (op := producer(test)) and op.operands:
        ops, test = [op, *ops], op.operands[0]
    spelled = [(stem_of(op).lower(), *map(plain_argument, list(op.operands)[1:])) for op in ops]
    if spelled == [("isnan",)] and test == weights:
        return Blank.UNDEFINED, ops
    if [op[0] for op in spelled] == ["reducemax", "equal"] and spelled[1][1] == -math.inf:
        # As the importer writes ONNX's `Attention`.
        is_by_row = spelled[0][1:] == (-1,) and onnx_attributes(ops[0]).get("keepdims", 1)
        require(is_by_row and test == scores)
        return Blank.ALL_MASKED, ops
    negation = ("logical_not",)
    ways = ([("eq", -math.inf), negation, ("any", axis, True), negation] for axis in (-1, rank - 1))
    require(spelled in ways and test == scores)
    return Blank.ALL_MASKED, [*ops, *filter(None, [producer(zeros)])]


def _result(
    value: ir.Value, shape: Shape, unfoldable: Container[ir.Operation]
) -> tuple[Chain, Shape, Stack]:
    """The furthest view or cast whose rows the kernel can write, its shape, and where they go."""
    require(declared(value)[1] in REALS)
    chain, shapes = Chain(value), [shape]
    found = chain, shape, Strided.dense(shape)
    while (op := only_user(chain.end)) and op not in unfoldable and len(chain.ops) < LONGEST:
        order = permutation_of(op)
        moved = tuple(physical(shapes[-1], order)) if order else reshaped(op, shapes[-1])
        if stem_of(op) in CASTS and declared(op.result)[1] in HALVES:
            moved = shapes[-1] if declared(chain.end)[1] is Element.F32 else None
        is_known = moved and (order or is_constant(moved) or moved == shapes[-1])
        if not (moved and is_known and op.block == value.owner.operation.block):
            break
        chain, shapes = chain.then(Chain(op.result, (), (op,))), [*shapes, moved]
        view: Strided | None = Strided.dense(moved)
        for undone, earlier in zip(chain.ops[::-1], shapes[-2::-1], strict=True):
            order = permutation_of(undone)
            back = order and logical(range(len(order)), order)
            view = view and (view.permuted(back) if back else view.reshaped(earlier))
        if view and view.last_stride == 1:
            found = chain, moved, view
    return found[0], found[1], Stack(found[2].stacked(), Element(declared(found[0].end)[1]))
