"""`Loop` and `Scan` as `scf.while`. torch-mlir ignores a loop's conditions, and cannot stack."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from torch_mlir import ir
from torch_mlir.dialects import arith, cf, tensor

from ..emitters import arithmetic
from ..emitters.control import fold_while
from ..emitters.indexing import as_element, as_size, index, truth
from ..emitters.linalg.tensors import Tensor, concatenated, tensor_type
from ..ops.elements import Element
from ..ops.rules import INT32_MAX
from ..ops.sizes import all_of, any_of, equal, symbol
from .mlir.diagnostics import run_time_text
from .mlir.torch_builder import (
    builtin,
    builtin_type,
    in_place_of,
    replace_each,
    rewriting,
    shape_of,
)
from .mlir.torch_dialect import is_value_tensor
from .mlir.torch_values import name_of
from .pooling.onnx_operators import onnx_attributes, optional_operand

# IREE copies all that a loop carries at each step. So an inner loop stacks this many rows at most.
_STEPS_IN_A_RUN = 64
_LOOPS = ("onnx.Loop", "onnx.Scan")


def convert_loops_round(ops: Iterable[ir.Operation]) -> None:
    """torch-mlir clones a loop's body to convert it, and refuses to clone the code that we emit."""
    loops: dict[ir.Operation, None] = {}
    for op in ops:
        while (op := op.parent) is not None:
            if name_of(op) in _LOOPS:
                loops[op] = None
    for loop in loops:
        with loop.context:
            replace_each([loop], _as_while)


@rewriting(*_LOOPS)
def lower_loops(loop: ir.Operation) -> list[ir.Value] | None:
    return _as_while(loop)


def _as_while(loop: ir.Operation) -> list[ir.Value] | None:
    body, given = loop.regions[0].blocks[0], onnx_attributes(loop)
    *ops, end = body.operations
    # A `Loop` has a count and a condition before its state, and a `Scan` has its rows after it.
    skipped, row_count = 2 * (name_of(loop) == "onnx.Loop"), given.get("num_scan_inputs", 0)
    operands, arguments = list(loop.operands), list(body.arguments)
    state = slice(skipped, len(operands) - row_count)
    firsts, rows, results = operands[state], operands[state.stop :], list(loop.results)
    outputs = list(end.operands)[skipped // 2 :]
    # What a loop carries takes each of these four forms.
    forms = list(zip(firsts, arguments[state], outputs, results, strict=False))
    is_typed = all(is_value_tensor(v.type) for v in (*firsts, *arguments, *outputs, *results))
    is_forward = not any(any(each) for name, each in given.items() if name.startswith("scan_"))
    if not (is_typed and is_forward) or any(len({len(shape_of(v)) for v in f}) > 1 for f in forms):
        return None
    kinds, (most, goes) = list(map(_common_type, forms)), _limits(loop, rows)
    empties = [_no_rows(item) for item in outputs[len(kinds) :]]

    def step(count: ir.Value, goes: ir.Value, *carried: ir.Value) -> list[ir.Value]:
        number = as_element(symbol(count), Element.I64)
        counters = zip(arguments[:skipped], (number, goes), strict=False)
        inputs = [
            *(tensor.from_elements(builtin_type(old), [scalar]) for old, scalar in counters),
            *carried[: len(kinds)],
            *(_row_of(builtin(row), count) for row in rows),
        ]
        for old, value in zip(arguments, inputs, strict=True):
            old.replace_all_uses_with(in_place_of(old, value))
        for op in ops:
            ir.InsertionPoint.current.block.append(op)
        outputs = list(end.operands)[skipped // 2 :]
        items = map(builtin, outputs[len(kinds) :])
        return [
            arith.addi(count, index(1)),
            _only_element(end.operands[0]) if skipped else goes,
            *_carried(outputs, kinds),
            *map(_appended, carried[len(kinds) :], items),
        ]

    def run(*carried: ir.Value) -> list[ir.Value]:
        end, stacks = arith.addi(carried[0], index(_STEPS_IN_A_RUN)), slice(-len(empties), None)
        found = _while(arith.minsi(end, most), step, [*carried[: stacks.start], *empties])
        found[stacks] = map(_appended, carried[stacks], found[stacks])
        return found

    start = [index(0), goes, *_carried(firsts, kinds), *empties]
    lasts = _while(most, run if empties else step, start)[2:]
    return list(map(in_place_of, results, lasts))


def _while(
    end: ir.Value, step: Callable[..., list[ir.Value]], start: list[ir.Value]
) -> list[ir.Value]:
    """What it carries starts with a count, which stops it at `end`, and a condition."""

    def goes_on(count: ir.Value, goes: ir.Value, *_: ir.Value) -> ir.Value:
        return arith.andi(goes, truth(symbol(count) < symbol(end)))

    return list(fold_while(goes_on, start, step))


def _limits(loop: ir.Operation, rows: Sequence[ir.Value]) -> tuple[ir.Value, ir.Value]:
    """The most steps, and whether there is a first."""
    if rows:
        return tensor.dim(builtin(rows[0]), index(0)), truth(True)
    limit, start = optional_operand(loop, 0), optional_operand(loop, 1)
    # An index may have only 32 bits.
    most, none = (arithmetic.constant(count, Element.I64) for count in (INT32_MAX, 0))
    if limit is not None:
        most = arith.maxsi(arith.minsi(_only_element(limit), most), none)
    return index(as_size(most)), truth(True) if start is None else _only_element(start)


def _no_rows(item: ir.Value) -> ir.Value:
    sizes = [index(0) if size is None else size for size in (None, *shape_of(item))]
    return tensor.empty(sizes, builtin_type(item).element_type)


def _row_of(stack: ir.Value, place: ir.Value) -> ir.Value:
    whole = Tensor.of(stack)
    row = whole.shape[1:]
    return whole.sliced((symbol(place), *[0] * len(row)), (1, *row), drops=1).value


def _appended(stack: ir.Value, more: ir.Value) -> ir.Value:
    """`more` is a row or a stack of them. The first gives a stack the sizes of its rows."""
    old, new = Tensor.of(stack), Tensor.of(more)
    new = replace(old, value=more, shape=(1,) * (stack.type.rank - more.type.rank) + new.shape)
    fits = any_of(equal(old.shape[0], 0), all_of(*map(equal, old.shape[1:], new.shape[1:])))
    if fits is not True:
        complaint = "what it stacks has another shape at another step"
        cf.assert_(truth(fits), run_time_text(ir.Location.current, "onnx.Loop", complaint))
    return concatenated([old, new], 0).value


def _common_type(values: Sequence[ir.Value]) -> ir.Type:
    axes = zip(*map(shape_of, values), strict=True)
    shape = [sizes[0] if len(set(sizes)) == 1 else None for sizes in axes]
    return tensor_type(shape, builtin_type(values[0]).element_type)


def _only_element(value: ir.Value) -> ir.Value:
    return tensor.extract(builtin(value), [index(0) for _ in shape_of(value)])


def _carried(values: Sequence[ir.Value], kinds: Sequence[ir.Type]) -> list[ir.Value]:
    return [tensor.cast(kind, builtin(value)) for value, kind in zip(values, kinds, strict=False)]
