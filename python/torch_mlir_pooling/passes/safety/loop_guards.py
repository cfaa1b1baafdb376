"""Making the reads, writes and divisions inside a loop harmless, and finding out if they were not.

IREE drops an assertion inside a loop. So what a condition is computed from is copied into a small
op of its own, which counts the places where it fails.
"""

import functools
import operator
import re
from typing import Any, NamedTuple, cast

from torch_mlir import ir
from torch_mlir.dialects import arith, linalg, tensor

from ...emitters.control import State
from ...emitters.indexing import index, truth
from ...emitters.linalg.generic import Input, Iteration, generic, reduced
from ...emitters.linalg.tensors import Tensor, row_major
from ...ops.sizes import Condition, Size, all_of, any_of, equal, provably, select, symbol
from ..mlir.diagnostics import text_of
from ..mlir.torch_values import producer
from ..mlir.traversal import find_ops
from .ranges import Ranges
from .shapes import Shapes, size_of
from .size_rules import DIVIDED_BY_ZERO, DIVISIONS, SizeRule, is_empty, is_within, out_of_range

GUARDED_OPS = ("linalg.generic", "tm_tensor.scatter")
_IS = arith.CmpIPredicate
_LINEAR = {"arith.addi": operator.add, "arith.subi": operator.sub, "arith.muli": operator.mul}


class LoopCheck(NamedTuple):
    """`faults` is a tensor of rank 0 that must hold 0, unless the loop `is_idle`."""

    faults: ir.Value
    is_idle: Condition
    complaint: str


class Guard:
    """Guards one of `GUARDED_OPS`. The insertion point is just before it."""

    def __init__(self, op: ir.Operation, shapes: Shapes, ranges: Ranges) -> None:
        self.rules: list[SizeRule] = []
        self.checks: list[LoopCheck] = []
        self._shapes, self._ranges = shapes, ranges
        is_scatter = op.name == "tm_tensor.scatter"
        self._op = _copied_places(op, shapes) if is_scatter else op
        self._body = self._op.regions[0].blocks[0]
        self._extents = shapes.loops(self._op)
        self._is_idle = is_empty(self._extents)
        if is_scatter:
            self._guard_scatter(op)
            return
        for inner in find_ops(op, lambda inner: inner != op):
            if inner.name == "tensor.extract":
                for axis, size in enumerate(shapes.of(inner.operands[0])):
                    self._guard_place(inner, 1 + axis, axis, size)
            elif inner.name in DIVISIONS:
                self._guard_division(inner)
            elif inner.name == "cf.assert":
                self._lift_assertion(inner)

    def _guard_scatter(self, scatter: ir.Operation) -> None:
        """Each column of its places has one coordinate."""
        end, place = self._body.operations[-1], self._body.arguments[0]
        target = self._shapes.of(scatter.result)
        sizes = [target[axis] for axis in scatter.attributes["dimension_map"]]
        complaint = "an index is out of range for the tensor that it writes"
        self.rules.append((any_of(all_of(*(size > 0 for size in sizes)), self._is_idle), complaint))
        with ir.InsertionPoint(end):
            column, size = symbol(linalg.IndexOp(1).result), sizes[0]
            for number, other in enumerate(sizes):
                size = select(equal(column, number), other, size)
            last, wide = index(size - 1), index(size_of(place))
            end.operands[0] = arith.index_cast(place.type, arith.minui(wide, last))
            strays = arith.cmpi(_IS.ugt, wide, last)
        self._count(strays, complaint)

    def _guard_place(self, reader: ir.Operation, position: int, axis: int, size: Size) -> None:
        place, complaint = reader.operands[position], out_of_range(axis, size)
        known = self._ranges.of(place)
        if known.lowest >= 0 and provably(size > known.highest):
            return
        if (ends := self._ends(place)) is not None:
            inside = all_of(*(is_within(end, size) for end in ends))
            if ends != (0, size - 1):
                self.rules.append((any_of(inside, self._is_idle), complaint))
            return
        self.rules.append((any_of(size > 0, self._is_idle), complaint))
        last = index(size - 1)
        with ir.InsertionPoint(reader):
            reader.operands[position] = arith.minui(place, last)
            strays = arith.cmpi(_IS.ugt, place, last)
        self._count(strays, complaint)

    def _guard_division(self, division: ir.Operation) -> None:
        dividend, divisor = division.operands
        with ir.InsertionPoint(division):
            kind, traps = divisor.type, []

            def is_number(value: ir.Value, number: int) -> ir.Value:
                return arith.cmpi(_IS.eq, value, arith.constant(kind, number))

            lowest = -1 << getattr(kind, "width", 64) - 1
            if is_checked := self._ranges.may_be(divisor, 0):
                traps.append(is_number(divisor, 0))
            overflows = self._ranges.may_be(divisor, -1) and self._ranges.may_be(dividend, lowest)
            if overflows and division.name.endswith("si"):
                traps.append(arith.andi(is_number(divisor, -1), is_number(dividend, lowest)))
            if traps:
                one = arith.constant(kind, 1)
                would_trap = functools.reduce(arith.ori, traps)
                division.operands[1] = arith.select(would_trap, one, divisor)
        if is_checked and self._is_outside(divisor):
            size = size_of(divisor)
            self.rules.append((any_of(size < 0, size > 0, self._is_idle), DIVIDED_BY_ZERO))
        elif is_checked:
            self._count(traps[0], DIVIDED_BY_ZERO)

    def _lift_assertion(self, assertion: ir.Operation) -> None:
        message = text_of(assertion.attributes["msg"])
        # The read that follows one of these has a check of its own.
        if not message.startswith("index must be"):
            with ir.InsertionPoint(assertion):
                fails = arith.xori(assertion.operands[0], truth(True))
            self._count(fails, message)
        assertion.erase()

    def _is_outside(self, value: ir.Value) -> bool:
        op = producer(value) or value.owner.owner.operation
        while op is not None and op != self._op:
            op = op.parent
        return op is None

    def _ends(self, place: ir.Value) -> tuple[Size, Size] | None:
        """The first and the last value of an index that is linear in one counter, or in none."""
        parts = self._parts_of(place)
        if parts is None or parts[1] or sum(op.name == "linalg.index" for op in parts[0]) > 1:
            return None

        def at(value: ir.Value, is_last: bool) -> Size | None:
            op = producer(value)
            if op is None or op.name == "arith.constant" or self._is_outside(value):
                return symbol(value) if str(value.type) == "i1" else size_of(value)
            if op.name == "linalg.index":
                return self._extents[op.attributes["dim"].value] - 1 if is_last else 0
            found: list[Any] = [at(operand, is_last) for operand in op.operands]
            varying = sum(map(self._varies, op.operands))
            if any(each is None for each in found) or varying > 1:
                return None
            if op.name == "arith.index_cast" and str(op.operands[0].type) in ("index", "i64"):
                return cast(Size, found[0])
            if op.name == "arith.cmpi" and op.attributes["predicate"].value == _IS.eq:
                return None if varying else equal(*found)
            if op.name == "arith.select":
                return select(*found)
            return _LINEAR[op.name](*found) if op.name in _LINEAR else None

        first, last = at(place, False), at(place, True)
        return None if first is None or last is None else (first, last)

    def _varies(self, value: ir.Value) -> bool:
        ops, _ = self._parts_of(value) or ((), ())
        return any(op.name == "linalg.index" for op in ops)

    def _parts_of(self, value: ir.Value) -> tuple[list[ir.Operation], list[int]] | None:
        """The ops and the inputs that a value of the body is computed from, if that is all."""
        needed, inputs, pending = set(), set(), [value]
        while pending:
            if (value := pending.pop()) in needed or self._is_outside(value):
                continue
            needed.add(value)
            if op := producer(value):
                if op.block != self._body or len(op.regions):
                    return None
                pending += op.operands
            elif value.owner == self._body and value.arg_number < len(self._op.opview.inputs):
                inputs.add(value.arg_number)
            else:
                return None
        ops = [op.operation for op in self._body.operations if not needed.isdisjoint(op.results)]
        return ops, sorted(inputs)

    def _count(self, fails: ir.Value, complaint: str) -> None:
        """It loops over only what the condition depends on."""
        if (parts := self._parts_of(fails)) is None:
            return
        ops, numbers = parts
        maps = [linalg.get_indexing_maps(self._op)[number].value for number in numbers]
        used = {op.attributes["dim"].value for op in ops if op.name == "linalg.index"}
        used.update(int(n) for access in maps for n in re.findall(r"d(\d+)", _results(access)))
        loops = sorted(used)
        kept = [
            ir.AffineDimExpr.get(loops.index(n)) if n in used else ir.AffineConstantExpr.get(0)
            for n in range(len(self._extents))
        ]
        narrowing = ir.AffineMap.get(len(loops), 0, kept)
        shape, order = tuple(self._extents[loop] for loop in loops), row_major(loops)

        def reading(number: int, access: ir.AffineMap) -> Input:
            operand, places = self._op.operands[number], access.results
            rank = row_major(places)
            narrowed = [place.compose(narrowing) for place in places]
            return Input(Tensor(operand, (), rank), lambda *_: narrowed)

        def body(at: Iteration) -> State:
            copies = dict(zip((self._body.arguments[n] for n in numbers), at.inputs, strict=True))
            for op in ops:
                if op.name == "linalg.index":
                    copies[op.result] = index(at.point[loops.index(op.attributes["dim"].value)])
                    continue
                copy = op.clone()
                for position, operand in enumerate(op.operands):
                    copy.operands[position] = copies.get(operand, operand)
                copies.update(zip(op.results, copy.results, strict=True))
            return [copies[fails]]

        inputs = list(map(reading, numbers, maps))
        (mask,) = generic(inputs, [Tensor.empty(shape, order, fails.type)], body)
        faults = reduced(mask, lambda count, bit: arith.maxsi(count, arith.extui(count.type, bit)))
        self.checks.append(LoopCheck(faults.value, self._is_idle, complaint))


def _results(access: ir.AffineMap) -> str:
    """The bindings cannot ask an expression which dimensions it has."""
    return str(access).partition("->")[2]


def _copied_places(scatter: ir.Operation, shapes: Shapes) -> ir.Operation:
    """Give a scatter a copy of its places, and return the op that makes it."""
    places = Tensor(scatter.operands[1], shapes.of(scatter.operands[1]), (0, 1))
    copy = Tensor.empty(places.shape, places.order, places.value.type.element_type).typed()
    made = generic([Input(places)], [copy], lambda at: at.inputs)[0].value
    scatter.operands[1] = tensor.cast(places.value.type, made)
    return made.owner.operation
