"""Following a value through the pointwise ops that read it, for as long as they are steps."""

import contextlib
import functools
import itertools
from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from torch_mlir import ir

from ...emitters.linalg.tensors import Order, physical
from ...errors import UnsupportedPoolingError
from ...ops.elements import Element
from ...ops.epilogue import (
    ITSELF,
    REALS,
    Dequantize,
    Derived,
    Epilogue,
    Leak,
    Quantize,
    Scale,
    Step,
    narrowing,
    widening,
)
from ...ops.frontends.steps import steps_of
from ..groups import Description, Group, OrderedTensor, Scaling
from ..mlir.torch_values import (
    QUANTIZED,
    constant,
    declared,
    name_of,
    only_user,
    shapes_agree,
    users,
)
from ..pooling.aten_operators import scaling_of
from ..pooling.onnx_operators import onnx_attributes
from . import quantization
from .arguments import CASTS, plain_argument, stem_of, widens
from .terms import IrTerms

# A group takes no more ops than this, which bounds the size of its code.
LONGEST = 24
# These keep each value, though a cast may round it.
_COPIES = ("clone", "contiguous", "Identity", *CASTS)


class Chain(NamedTuple):
    """`ops` take a value through `steps`, to `end`. The steps hold a half type in f32."""

    end: ir.Value
    steps: Epilogue = ()
    ops: tuple[ir.Operation, ...] = ()

    def then(self, other: "Chain") -> "Chain":
        return Chain(other.end, self.steps + other.steps, self.ops + other.ops)

    def stored(self, source: object = Element.F32) -> Epilogue:
        """The steps, from a stored value of the type `source` to one of the end's type."""
        element, steps = declared(self.end)[1], self.steps
        if element is source and not steps:
            return ()
        steps = steps[:-2] if steps[-2:] == _rounding(element) else steps
        return (*widening(source), *steps, *narrowing(element))

    def result(self, order: Order) -> OrderedTensor:
        found = scaling_of(self.end) if declared(self.end)[1] in QUANTIZED else None
        scaling = found and Scaling(constant(found.scale), constant(found.zero_point))
        return OrderedTensor(self.end, order, scaling)


@dataclass
class Chains:
    """Reads the steps of one group. With `rounds`, a half type is rounded after each op."""

    terms: IrTerms
    unfoldable: Container[ir.Operation]
    rounds: bool = False

    def follow(self, chain: Chain) -> Chain:
        """The longest continuation that does not end by widening, which its readers do."""
        kept = chain
        while len(chain.ops) < LONGEST:
            link = self._prelu(chain.end) or self._knot(chain.end)
            if not (link := link or (self._move(chain.end) if kept is chain else None)):
                break
            chain = chain.then(link)
            kept = kept if _only_widens(chain.ops[-1]) else chain
        return kept

    def _move(self, value: ir.Value) -> Chain | None:
        op = only_user(value)
        if op is None or op in self.unfoldable or op.block != _block_of(value):
            return None
        moves = declared(value)[1] in REALS and self.terms.move(op)
        return Chain(op.result, (), (op,)) if moves else None

    def link(self, op: ir.Operation, value: ir.Value) -> Chain | None:
        """The steps of one op that reads `value`."""
        steps = self._steps(op, {value: ()}, self.terms) if self._may_fold(op, value) else None
        return None if steps is None else Chain(op.result, steps, (op,))

    def _may_fold(self, op: ir.Operation, value: ir.Value) -> bool:
        if op in self.unfoldable or len(op.results) != 1:
            return False
        shape = physical(self.terms.shape, self.terms.order)
        return _block_of(value) == op.block and shapes_agree(declared(op.result)[0], shape)

    def _knot(self, value: ir.Value) -> Chain | None:
        """The readers of a value, up to where they meet again, as in `x * sigmoid(x)`."""
        known: dict[ir.Value, Epilogue] = {value: ()}
        waiting: set[ir.Operation] = set()
        ops: list[ir.Operation] = []
        while len(ops) < LONGEST:
            waiting.update(itertools.islice(users(value), LONGEST + 1))
            if not waiting or not all(self._may_fold(op, value) for op in waiting):
                return None
            op = functools.reduce(lambda a, b: a if a.is_before_in_block(b) else b, waiting)
            waiting.remove(op)
            # A tensor brings rules with it, which must not outlast a knot that fails to close.
            terms = replace(self.terms, takes_tensors=False) if waiting else self.terms
            if (steps := self._steps(op, known, terms)) is None:
                return None
            known[value := op.result] = steps
            ops.append(op)
            if not waiting:
                return Chain(value, steps, tuple(ops))
        return None

    def _steps(
        self, op: ir.Operation, known: dict[ir.Value, Epilogue], terms: IrTerms
    ) -> Epilogue | None:
        """The steps up to an op's result, given those up to some of its operands."""
        name, read = name_of(op), [value for value in op.operands if value in known]
        alike = zip(*(known[value] for value in read), strict=False)
        shared = tuple(s[0] for s in itertools.takewhile(lambda s: len(set(s)) == 1, alike))
        source, result = declared(read[0])[1], declared(op.result)[1]
        if name in quantization.WRAPPERS[::2]:
            return shared
        if name in quantization.QUANTIZERS | quantization.DEQUANTIZERS:
            kind = Quantize if name in quantization.QUANTIZERS else Dequantize
            stored = quantization.per_tensor(op)
            return None if stored is None else (*shared, kind(stored))
        if result not in REALS or any(declared(value)[1] not in REALS for value in read):
            return None
        rounding = _rounding(result) if self.rounds or source is not result else ()
        if (stem := stem_of(op)) in _COPIES:
            return shared + rounding if read == [op.operands[0]] else None
        arguments = [
            Derived(known[value][len(shared) :]) if value in known else plain_argument(value)
            for value in op.operands
        ]
        factors: Epilogue = ()
        if stem.lower() == "mul" and ITSELF not in arguments:
            # The factor of `(0.5 * x) * f(x)` can as well come last.
            arguments.sort(key=lambda derived: len(derived.steps))
            factors, arguments[0] = arguments[0].steps, ITSELF
        if ITSELF not in arguments or not all(map(_is_factor, factors)):
            return None
        with contextlib.suppress(UnsupportedPoolingError):
            own = steps_of(stem, arguments, onnx_attributes(op), terms)
            return shared + own + factors + rounding
        return None

    def _prelu(self, value: ir.Value) -> Chain | None:
        """`where(value > 0, value, slope * value)`, as PyTorch decomposes a PReLU."""
        readers = sorted(itertools.islice(users(value), 4), key=name_of)
        names = [name_of(op).removeprefix("torch.aten.") for op in readers]
        if names != ["gt.Scalar", "mul.Tensor", "where.self"]:
            return None
        test, product, choice = readers
        if list(choice.operands) != [test.result, value, product.result]:
            return None
        is_private = all(list(users(op.result)) == [choice] for op in (test, product))
        may_fold = all(self._may_fold(reader, value) for reader in readers)
        is_plain = may_fold and constant(test.operands[1]) == 0
        match is_private and is_plain and self.link(product, value):
            case Chain(steps=(Scale(slope), *rounding)):
                return Chain(choice.result, (Leak(slope), *rounding), tuple(readers))
        return None


def followed(
    group: Group[Description], start: Chain, chains: Chains, source: object = Element.F32
) -> Group[Description]:
    """The group with the longest chain from `start` as its epilogue, which is given a `source`."""
    chain, terms = chains.follow(start), chains.terms
    described: Any = group.description
    return replace(
        group,
        description=replace(described, epilogue=chain.stored(source)),
        results=(chain.result(terms.order),),
        before=(*group.before, *terms.before),
        after=tuple(op for op in chain.ops if op != group.op),
        tables=terms.tables,
        tensors=terms.tensors,
    )


def _block_of(value: ir.Value) -> ir.Block:
    return value.owner.operation.block if isinstance(value, ir.OpResult) else value.owner


def _rounding(element: object) -> Epilogue:
    return narrowing(element) + widening(element)


def _is_factor(step: Step) -> bool:
    return isinstance(step, Scale) and isinstance(step.term, float)


def _only_widens(op: ir.Operation) -> bool:
    return widens(op) or name_of(op) in (*quantization.DEQUANTIZERS, quantization.WRAPPERS[0])
